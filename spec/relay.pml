/*
 * One relay, whose operations are atomic: G-1 to G-4, G-7 and G-9. Any number of
 * operations happen, in any order. commit.pml splits them around the sync.
 *
 * These switches each add a part of the state:
 *   READER    a reader that follows its cursors
 *   JUMPS     the clock may go back, which suspends G-4
 *   TWO_STEP  anything may happen between the two steps of a publish (PUB-19)
 *   RATE      publishRatePerMinute for SOURCES sources; 0 for no limit
 *   TABLE     how many sources the limiter tracks (RATE-4)
 *   FLAWS     malformed and oversized records, and a disabled relay
 *
 * Each operation prints a line of JSON. With -DSTEPS=n the model ends after n of
 * them, and a simulation is a trace for the replay in harness/.
 */
#define DIRECTORIES 1
#define CURSORS 1
#include "directory.pml"

#ifndef READER
#define READER 0
#endif
#ifndef JUMPS
#define JUMPS 0
#endif
#ifndef TWO_STEP
#define TWO_STEP 0
#endif
#ifndef FLAWS
#define FLAWS 0
#endif
#ifndef RATE
#define RATE 0
#endif
#ifndef SOURCES
#define SOURCES 1
#endif
#ifndef TABLE
#define TABLE SOURCES
#endif

#define START (TTL + 2) /* so that an expired record has a timestamp */
byte now = START;
bool on = true;       /* the setting `enabled` */
short admitted;       /* a publish between its two steps */
byte served[AUTHORS]; /* the newest live timestamp that a reader could have had */

/* An operation's arguments. They are cleared after it, so as to add no states. */
byte who, offset, variant, source, limit;
bool fromPeer, pause;
hidden short arrival;
hidden int a, last, more, retry, row;

/*
 * Section 5, where a minute is two ticks. A row counts the attempts made at the
 * last check and one tick before it. Each source has a row in the limiter's table
 * and a row of the attempts that it really made, which only G2_quota reads.
 */
#define SHARED SOURCES
#define MADE(s) (SOURCES + 1 + s)
#define ROWS (2 * SOURCES + 1)
#define attempts(x) (recent[x] + earlier[x])
byte recent[ROWS], earlier[ROWS], lastCheck;

/* Uses quota and sets retry to 0, or sets it to the ticks to wait. */
inline attempt(s) {
	found = 0;
	for (i : 0 .. ROWS - 1) {
		if
		:: now == lastCheck
		:: now == lastCheck + 1 -> earlier[i] = recent[i]; recent[i] = 0
		:: else -> earlier[i] = 0; recent[i] = 0 /* RATE-1, or RATE-5 */
		fi;
		found = found + (i < SOURCES && attempts(i) > 0)
	}
	lastCheck = now;
	row = (attempts(s) > 0 -> s : SHARED);
	if
	:: attempts(row) >= RATE -> retry = (earlier[row] > 0 -> 1 : 2)
	:: else ->
		if
		:: row == SHARED && found < TABLE -> /* RATE-4 */
			row = s;
			when(!broken(SHARED_ATTEMPTS_DROPPED), recent[s] = recent[SHARED]; earlier[s] = earlier[SHARED])
		:: else
		fi;
		recent[row]++;
		recent[MADE(s)]++;
		check(G2_quota, attempts(MADE(s)) <= RATE)
	fi
}

/* PUB-1 to PUB-5. Only the first three apply to a replicated record (REP-2, REP-3). */
inline admit(r) {
	retry = 0;
	if
	:: !on -> answer(DISABLED, PUB_1)
	:: on && kind(r) == KIND_MALFORMED -> answer(MALFORMED, PUB_2)
	:: on && kind(r) == KIND_TOO_LARGE -> answer(TOO_LARGE, PUB_3)
	:: on && kind(r) < KIND_MALFORMED && !fromPeer && !timely(r, now) -> answer(BAD_TIMESTAMP, PUB_4)
	:: else ->
#if RATE
		when(!fromPeer, attempt(source));
#endif
		answer((retry > 0 -> RATE_LIMITED : ADMITTED), PUB_5)
	fi
}

/* The marks of the reader's records. */
#define GIVEN 1
#define EXCUSED 2 /* G-9 allows the reader to miss it */

/* LIST-1 to LIST-3, from the reader's cursor. */
inline list() {
	found = 0; more = false; last = dir[0].cursor[0];
	for (k : dir[0].cursor[0] .. dir[0].n - 1) {
		if
		:: servable(dir[0].held[k], now) && found < limit ->
			serve(dir[0].held[k], now);
			check(G7_no_repeat, dir[0].mark[k] != GIVEN);
			dir[0].mark[k] = GIVEN;
			last = k + 1
		:: servable(dir[0].held[k], now) && found == limit -> more = true
		:: else
		fi
	}
	k = last - (more && broken(CURSOR_BEFORE_LAST));
	do
	:: !more && k < dir[0].n && (!ahead(dir[0].held[k], now) || broken(CURSOR_PASSES_HIDDEN)) -> k++
	:: else -> break
	od;
	for (i : dir[0].cursor[0] .. k - 1) {
		when(JUMPS && (i < last && ahead(dir[0].held[i], now) ||
			expired(dir[0].held[i], now) && !broken(EXPIRED_NOT_EXCUSED)), dir[0].mark[i] = EXCUSED)
	}
	dir[0].cursor[0] = k;
	each(i, 0) { check(G7_no_gap, more || !visible(dir[0].held[i], now) || dir[0].mark[i] != 0) }
}

/* G-4, as though every author were read after every operation. */
inline watchNewest() {
	for (a : 0 .. AUTHORS - 1) {
		k = 0;
		each(i, 0) {
			when(author(dir[0].held[i]) == a && servable(dir[0].held[i], now) && stamp(dir[0].held[i]) > k,
				k = stamp(dir[0].held[i]))
		}
		check(G4_no_rollback, k == 0 || k >= served[a]);
		when(k > served[a], served[a] = k);
		/* Anything older has expired too, and G2_nothing_expired takes over. */
		when(now > served[a] + TTL, served[a] = 0)
	}
}

inline printAnswer() {
	printf(",\"status\":\"%e\",\"rule\":\"%e\"", status, rule);
	when(status == STALE, printf(",\"heldTimestamp\":%d", heldStamp));
	when(status == RATE_LIMITED, printf(",\"retryAfter\":%d", retry))
}

inline printRecords() {
	for (i : 0 .. found - 1) {
		when(i > 0, printf(","));
		printf("%d", got[i])
	}
	printf("]")
}

#ifdef STEPS
short steps;
#define running (steps < STEPS || admitted)
/* The replay can move a real relay's clock between the steps of a publish, but no more. */
#define free (running && !admitted)
/* Keeps an operation from crowding out the rest of a trace. */
#define seldom(n) pick(who, n); if :: who > 0 -> who = 0; goto next :: else fi
#else
#define running true
#define free true
#define seldom(n) skip
#endif

/* Ends an operation. */
inline finish() {
#if !JUMPS
	watchNewest();
#endif
#ifdef STEPS
	steps++;
	found = 0;
	each(k, 0) { when(on && servable(dir[0].held[k], now), serve(dir[0].held[k], now)) }
	printf(",\"feed\":[");
	printRecords();
#endif
	printf(",\"now\":%d}\n", now);
	who = 0; offset = 0; variant = 0; source = 0; limit = 0; fromPeer = false; pause = false
}

active proctype relay() {
	printf("{\"op\":\"open\",\"perAuthor\":%d,\"total\":%d,\"ttl\":%d,\"tolerance\":%d,", PER_AUTHOR, TOTAL, TTL, TOLERANCE);
	printf("\"rate\":%d,\"sources\":%d,\"table\":%d,\"now\":%d}\n", RATE, SOURCES, TABLE, now);
next:
	do
	:: atomic { free -> /* publish or replicate, from just expired to just ahead */
		pick(who, AUTHORS);
		pick(offset, TTL + TOLERANCE + 2);
#ifdef STEPS
		pick(variant, 8);
		if :: variant > 0 -> pick(variant, DIGESTS) :: else -> pick(variant, 6) fi;
		pick(limit, 3); fromPeer = limit == 0;
		pick(limit, 6); pause = TWO_STEP && !fromPeer && limit == 0;
#else
		if
		:: pick(variant, DIGESTS)
		:: variant = 2
		:: FLAWS -> variant = KIND_MALFORMED
		:: FLAWS -> variant = KIND_TOO_LARGE
		fi;
		if :: fromPeer = true :: TWO_STEP && !admitted -> pause = true :: skip fi;
#endif
		if :: fromPeer :: else -> pick(source, SOURCES) fi;
		d_step {
			arrival = record(now - TTL - 1 + offset, who, variant);
			admit(arrival);
			if
			:: fromPeer -> printf("{\"op\":\"replicate\"")
			:: pause && status == ADMITTED -> printf("{\"op\":\"admit\",\"source\":%d", source)
			:: else -> printf("{\"op\":\"publish\",\"source\":%d", source)
			fi;
			printf(",\"record\":%d", arrival);
			if
			:: pause && status == ADMITTED -> admitted = arrival
			:: else -> when(status == ADMITTED, store(0, arrival, now, fromPeer)); printAnswer()
			fi;
			finish()
		}
	}
#if TWO_STEP
	:: d_step { admitted ->
		store(0, admitted, now, false);
		printf("{\"op\":\"store\",\"record\":%d", admitted);
		printAnswer();
		admitted = 0;
		finish()
	}
#endif
	:: atomic { free ->
		seldom(4);
		pick(who, AUTHORS);
		d_step {
			found = 0;
			when(on, get(0, who, now)); /* READ-1 */
			printf("{\"op\":\"get\",\"author\":%d,\"records\":[", who);
			printRecords();
			finish()
		}
	}
#if READER
	:: atomic { free && on ->
		seldom(6);
		pick(limit, TOTAL);
		d_step {
			limit++;
			list();
			printf("{\"op\":\"list\",\"limit\":%d,\"more\":%d,\"records\":[", limit, more);
			printRecords();
			finish()
		}
	}
#endif
	:: atomic { running ->
		seldom((admitted -> 1 : 8));
		if
		:: now < START + TICKS -> now++
#ifdef STEPS
		:: now < START + TICKS -> now++
		/* A trace avoids TIME-3, which leaves the relay a choice. */
		:: JUMPS && now > START + 1 ->
			d_step { when(on, sweep(0, now, NONE)); printf("{\"op\":\"sweep\""); finish() }
			pick(offset, 2);
			now = now - on * (1 + offset)
#else
		:: JUMPS && now > START -> now--
#endif
		:: else
		fi;
		d_step { printf("{\"op\":\"clock\""); finish() }
	}
	:: atomic { free ->
		seldom((on -> 8 : 1));
		seldom((on -> 3 : 1));
		if :: pause = true :: skip :: FLAWS -> pause = true; on = !on fi;
		d_step {
			when(on, sweep(0, now, NONE)); /* TIME-1, or RUN-3 */
			if
			:: pause -> /* RUN-1, RUN-2 */
				forgetUses(0);
				for (i : 0 .. ROWS - 1) { recent[i] = 0; earlier[i] = 0 }
				lastCheck = 0;
				admitted = 0;
				printf("{\"op\":\"restart\",\"enabled\":%d", on)
			:: else -> printf("{\"op\":\"sweep\"")
			fi;
			finish()
		}
	}
#ifdef STEPS
	:: !running -> break
#endif
	od
}
