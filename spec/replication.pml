/*
 * Relays that follow each other: G-8, with REP-1 to REP-7 and REP-9. The proof in
 * Lean takes a cursor and its record to move together. Here they move apart, with
 * a record in flight, deferred or lost in a crash.
 *
 * Clients publish, clocks tick and links fail a bounded number of times, at any
 * moments. Replication is not bounded, and positions are ranks, so relays that
 * trade records for ever make a cycle in the search. No fairness is assumed:
 * the system may rest only when no relay has anything to do.
 */
#ifndef RELAYS
#define RELAYS 2
#endif
#define DIRECTORIES RELAYS

/* A ring, in which each relay follows the one before it. */
#define LINKS RELAYS
#define peer(l)     (l)
#define follower(l) (((l) + 1) % RELAYS)
#define CURSORS 2
#include "directory.pml"

#ifndef PUBLISHES
#define PUBLISHES 3
#endif
#ifndef FAILURES
#define FAILURES 0
#endif
#ifndef SKEW
#define SKEW 0 /* each relay's clock is this far ahead of the one before */
#endif

byte now = TOLERANCE;
#define clock(x) (now + (x) * SKEW)

/* A link's cursors are ranks in its peer's feed, so they are kept with that. */
#define sent(l)    dir[peer(l)].cursor[0] /* where the subscription stands */
#define durable(l) dir[peer(l)].cursor[1] /* REP-6 */
short wire[LINKS]; /* the record in flight */
short due[LINKS];  /* the earliest deferred record (REP-7) */

#define canPush(l)    (!wire[l] && sent(l) < dir[peer(l)].n)
#define canReceive(l) (wire[l] != 0)
#define canReread(l)  (due[l] && !ahead(due[l], clock(follower(l))) && !broken(NEVER_READ_AGAIN))
#define busy(l)       (l < LINKS && (canPush(l % LINKS) || canReceive(l % LINKS) || canReread(l % LINKS)))

byte publishes, failures;
bool silent, diverged;

byte where, who, offset, variant;
hidden short arrival;
hidden int x, y, floor;
hidden byte waiting;

/* SUB-2. */
inline push(l) {
	k = sent(l);
	arrival = dir[peer(l)].held[k];
	sent(l)++;
	when(visible(arrival, clock(peer(l))), wire[l] = arrival);
	when(!due[l] && (!wire[l] || broken(CURSOR_BEFORE_SYNC)), durable(l) = sent(l))
}

inline receive(l) {
	arrival = wire[l];
	wire[l] = 0;
	store(follower(l), arrival, clock(follower(l)), true);
	printf("relay %d receives %d: %e\n", follower(l), arrival, rule);
	when(ahead(arrival, clock(follower(l))) && (!due[l] || arrival < due[l]), due[l] = record(stamp(arrival), 0, 0));
	when(!due[l] || broken(CURSOR_PASSES_DEFERRED), durable(l) = sent(l))
}

/* Subscribes again from the durable cursor (REP-7, REP-9). */
inline reconnect(l) {
	printf("relay %d subscribes to %d again\n", follower(l), peer(l));
	wire[l] = 0; due[l] = 0; sent(l) = durable(l)
}

/* Sets diverged if the relays differ where G-8 says that they agree. */
inline compare() {
	floor = 0; waiting = false;
	for (x : 0 .. RELAYS - 1) {
		survey(x, 0, clock(x));
		when(live == TOTAL && stamp(dir[x].held[victim]) > floor, floor = stamp(dir[x].held[victim]));
		each(i, x) { when(ahead(dir[x].held[i], clock(0)), waiting = true) }
	}
	/* Each relay's records are in the next one's, all the way round. */
	for (x : 0 .. RELAYS - 1) {
		y = (x + 1) % RELAYS;
		each(i, x) {
			arrival = dir[x].held[i];
			found = 0;
			each(j, y) { when(dir[y].held[j] == arrival, found = 1) }
			when(!found && !waiting && stamp(arrival) > floor && !expired(arrival, clock(RELAYS - 1)), diverged = true)
		}
	}
	skip
}

#define wake where = 0; silent = false; diverged = false

active proctype network() {
	do
	:: atomic { publishes < PUBLISHES ->
		pick(where, RELAYS);
		pick(who, AUTHORS);
		pick(offset, 2 * TOLERANCE - 1); /* PUB-4 */
		pick(variant, DIGESTS);
		d_step {
			arrival = record(clock(where) - TOLERANCE + 1 + offset, who, variant);
			store(where, arrival, clock(where), false);
			printf("relay %d is sent %d: %e\n", where, arrival, rule);
			publishes++;
			who = 0; offset = 0; variant = 0; wake
		}
	}
	:: d_step { now < TOLERANCE + TICKS -> now++; printf("tick\n"); wake }
	/* The link drops, or its follower crashes before it has synced the record in flight. */
	:: atomic { failures < FAILURES ->
		pick(where, LINKS);
		d_step { failures++; reconnect(where); wake }
	}
	:: atomic {
		if
#define link(l) :: busy(l) -> where = l
		link(0) link(1) link(2) link(3)
		fi;
		if
		:: d_step { canPush(where) -> push(where); wake }
		:: d_step { canReceive(where) -> receive(where); wake }
		:: d_step { canReread(where) -> reconnect(where); wake }
		fi
	}
	:: d_step { !busy(0) && !busy(1) && !busy(2) && !busy(3) -> silent = true; compare() }
	od
}

ltl G8_falls_silent { <> [] silent }
ltl G8_converges { <> [] !diverged }
ltl G8 { <> [] (silent && !diverged) }
