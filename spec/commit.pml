/*
 * One relay with concurrent clients, a group commit and crashes: G-4 to G-6.
 *
 * A call is decided in MEMORY, the writer's overlay, and joins a batch, which one
 * sync copies to DISK; only then is it answered (PUB-15). A crash before the
 * answers keeps all of the batch or none of it. Any record may arrive, which
 * covers whatever the first step of PUB-19 lets through, however long ago that was.
 *
 * With FAILURES, a sync can fail. The overlay is then dropped and the relay goes
 * on, but the batch may be in the old journal all the same. So a crash can bring
 * it back, as DOUBT, until a commit to a new journal has made it void.
 *
 * IDEAL is the sequential directory of G-6. It runs each call once, between the
 * call and its answer, and has to give the same answer. It drops only calls that
 * were never answered (PUB-16).
 */
#define MEMORY 0
#define DISK 1
#define IDEAL 2
#define DOUBT 3
#ifdef FAILURES
#define DIRECTORIES 4
#else
#define DIRECTORIES 3
#endif
#define CURSORS 1
#include "directory.pml"

#ifndef CLIENTS
#define CLIENTS 2 /* calls in progress at once */
#endif
#ifndef STAMPS
#define STAMPS 2 /* timestamps are 1 to STAMPS */
#endif

typedef Call {
	short argument; /* a record to publish, or an author (below 100) to get */
	byte time;
	short reply     /* a status, or the newest record that get found */
};
Call batch[CLIENTS];
byte waiting, settled; /* calls in the batch; those of them that IDEAL has run */
#define isGet(argument) (argument < 100)

byte now = 1;
/* One record that was acknowledged or served. Any may be chosen, so all are covered. */
short promised;

byte who, offset, variant;
bool remember, kept;
bool doubtful; /* DOUBT is set */
bool spoilt;   /* in a twin: the journal whose sync failed is still in use */
hidden int c, request, instant, result;

inline perform(d, what, t) {
	if
	:: isGet(what) -> get(d, what, t); result = (found > 0 -> got[0] : 0)
	:: else -> store(d, what, t, false); result = status
	fi
}

inline copy(to, from) {
	dir[to].n = dir[from].n;
	for (i : 0 .. TOTAL - 1) { dir[to].held[i] = dir[from].held[i]; dir[to].used[i] = dir[from].used[i] }
}

inline settle() {
	for (c : settled .. waiting - 1) {
		request = batch[c].argument; instant = batch[c].time;
		perform(IDEAL, request, instant);
		check(G6_linearizable, result == batch[c].reply)
	}
	settled = waiting
}

/* A client hears an answer. */
inline hear(what, outcome) {
	when(remember && isGet(what) && outcome > 0, promised = outcome);
	when(remember && !isGet(what) && accepted(outcome), promised = what)
}

inline endBatch() {
	for (c : 0 .. CLIENTS - 1) { batch[c].argument = 0; batch[c].time = 0; batch[c].reply = 0 }
	waiting = 0; settled = 0
}

/* Sets c to whether the batch changes anything, and so needs a commit. */
inline changes() {
	result = 0;
	for (c : 0 .. waiting - 1) { when(!isGet(batch[c].argument) && batch[c].reply == STORED, result = 1) }
	c = result
}

inline endDoubt() {
#ifdef FAILURES
	dir[DOUBT].n = 0;
	for (i : 0 .. TOTAL - 1) { dir[DOUBT].held[i] = 0; dir[DOUBT].used[i] = 0 }
#endif
	doubtful = false
}

/* The promised record is on DISK, unless it expired or a rule of the table displaced it. */
inline audit() {
	when(expired(promised, now), promised = 0);
	if
	:: promised ->
		survey(DISK, author(promised), now);
		check(G4_no_rollback, own == 0 || heldStamp >= stamp(promised));
		found = 0;
		each(i, DISK) { when(dir[DISK].held[i] / 10 == promised / 10 && dir[DISK].held[i] <= promised, found = 1) }
		check(G5_durable, found ||
			own == PER_AUTHOR && stamp(dir[DISK].held[oldest]) > stamp(promised) ||
			live == TOTAL && stamp(dir[DISK].held[victim]) >= stamp(promised))
	:: else
	fi
}

#define answersEarly(argument) (isGet(argument) -> broken(READ_BEFORE_SYNC) : \
	result == STORED && broken(STORED_BEFORE_SYNC) || \
	result == DUPLICATE && broken(DUPLICATE_BEFORE_SYNC) || \
	result == STALE && broken(STALE_BEFORE_SYNC))

active proctype relay() {
	do
	:: atomic { waiting < CLIENTS ->
		pick(who, AUTHORS);
		pick(offset, STAMPS + 1);
		if :: offset > 0 -> pick(variant, DIGESTS) :: else fi;
		if :: TWIN && !promised -> remember = true :: skip fi;
		d_step {
			request = (offset == 0 -> who : record(offset, who, variant));
			printf("call %d at %d\n", request, now);
			if
#if broken(READ_BESIDE_WRITER)
			:: isGet(request) ->
				perform(MEMORY, request, now);
				perform(DISK, request, now);
				c = result;
				perform(IDEAL, request, now);
				check(G6_linearizable, result == c)
#endif
			:: else ->
				perform(MEMORY, request, now);
				batch[waiting].argument = request;
				batch[waiting].time = now;
				batch[waiting].reply = result;
				waiting++;
#if TWIN
				when(answersEarly(request), printf("answered\n"); hear(request, result); settle())
#endif
			fi;
			who = 0; offset = 0; variant = 0; remember = false
		}
	}
	:: atomic { waiting > 0 ->
		pick(who, waiting);
		if :: !promised -> remember = true :: skip fi;
		d_step {
			printf("sync, and answer\n");
			changes();
			when(c, endDoubt());
			when(!spoilt, copy(DISK, MEMORY));
			settle();
			request = batch[who].argument; result = batch[who].reply;
			hear(request, result);
			endBatch();
			audit();
			who = 0; remember = false
		}
	}
#ifdef FAILURES
	:: atomic { waiting > 0 && settled == 0 ->
		if :: kept = true :: skip fi;
		d_step {
			printf("the sync fails; the batch is in the journal: %d\n", kept);
			changes();
			when(c && kept, copy(DOUBT, MEMORY); forgetUses(DOUBT); doubtful = true);
			when(c && broken(FAILED_JOURNAL_REUSED), spoilt = true);
			copy(MEMORY, DISK);
			endBatch();
			kept = false
		}
	}
	:: atomic { doubtful && waiting == 0 ->
		d_step {
			printf("crash, and the failed batch is found\n");
			copy(DISK, DOUBT);
			endDoubt();
			sweep(DISK, now, NONE); forgetUses(DISK);
			copy(MEMORY, DISK);
			copy(IDEAL, DISK); /* Its calls were never answered, so they take effect now. */
			audit()
		}
	}
#endif
	:: atomic {
		if :: kept = true :: skip fi;
		d_step {
			printf("crash; the batch is kept: %d\n", kept);
			when(kept, copy(DISK, MEMORY); settle());
			if
			:: broken(TORN_WRITE) && kept && waiting > 0 && batch[waiting - 1].reply == STORED ->
				k = dir[DISK].n - 1;
				drop(DISK, k)
			:: else
			fi;
			endBatch();
			endDoubt();
			sweep(DISK, now, NONE); forgetUses(DISK); /* RUN-1 to RUN-3 */
			sweep(IDEAL, now, NONE); forgetUses(IDEAL);
			copy(MEMORY, DISK);
			audit();
			kept = false
		}
	}
	:: d_step { now <= TICKS -> now++; printf("tick\n") }
	od
}
