/*
 * Cursors through restarts, restores and wipes: G-7, with FEED-1, FEED-3 and
 * FEED-4.
 *
 * The table of section 3 plays no part: a write may take any slot, which covers
 * every replacement and eviction. Positions are absolute here, because a restored
 * store gives the same ones out again.
 *
 * A cursor holds an epoch, a position, and the end of the feed when it was issued.
 * The last is needed because a page skips the records that later writes replaced,
 * and a restore brings those back. EPOCH_AND_POSITION shows that.
 *
 * TestTraceRestore in harness/ plays the counterexamples on the implementation.
 */
#include "properties.pml"

#ifndef SLOTS
#define SLOTS 2
#endif
#ifndef WRITES
#define WRITES 4 /* at most 7 */
#endif
#ifndef STARTS
#define STARTS 3
#endif

#define UNKNOWN 255
typedef Store {
	byte head;            /* the last position given out */
	byte position[SLOTS]; /* 0 for an empty slot */
	byte write[SLOTS];    /* which write filled it; the relay does not know */
	byte epoch;
	byte ended[STARTS] = UNKNOWN /* the head when each earlier epoch ended */
};
Store disk, backup;
byte writes, starts = 1; /* random epochs never repeat, so a counter stands for them */

byte cursorEpoch, cursorPosition, cursorHead;
byte given;  /* a bit for each write that the reader has had */
bool excuse; /* FEED-4 allows repeats: the store went back, or forgot an epoch */

byte choice;
hidden int i, from, next, reach;
hidden byte more;

#define when(condition, action) if :: condition -> action :: else fi
#define note(op) printf("{\"op\":\""); printf(op); printf("\"}\n")

inline copy(to, source) {
	to.head = source.head; to.epoch = source.epoch;
	for (i : 0 .. SLOTS - 1) { to.position[i] = source.position[i]; to.write[i] = source.write[i] }
	for (i : 0 .. STARTS - 1) { to.ended[i] = source.ended[i] }
}

inline start() {
	when(!broken(EPOCHS_NOT_KEPT), disk.ended[disk.epoch] = disk.head);
	disk.epoch = starts;
	starts++
}

/* FEED-4: sets from to the position that the reader's cursor stands for. */
inline resolve() {
	reach = (cursorEpoch == disk.epoch || broken(NO_EPOCHS) -> disk.head : disk.ended[cursorEpoch]);
	if
	:: reach == UNKNOWN -> from = 0
	:: reach != UNKNOWN && (broken(EPOCH_AND_POSITION) || broken(NO_EPOCHS) -> cursorPosition : cursorHead) <= reach ->
		from = cursorPosition
	:: else -> from = (broken(CURSOR_CLAMPED) -> (cursorPosition < reach -> cursorPosition : reach) : 0)
	fi
}

/* A page of one record (LIST-3), or one event (SUB-2). A longer page is several in a row. */
inline read() {
	resolve();
	next = UNKNOWN; more = false;
	for (i : 0 .. SLOTS - 1) {
		if
		:: disk.position[i] > from ->
			more = next != UNKNOWN;
			when(next == UNKNOWN || disk.position[i] < disk.position[next], next = i)
		:: else
		fi
	}
	if
	:: next != UNKNOWN ->
		printf("{\"op\":\"list\",\"records\":[%d]}\n", disk.write[next]);
		check(G7_no_repeat, excuse || !(given & 1 << disk.write[next]));
		given = given | 1 << disk.write[next]
	:: else -> printf("{\"op\":\"list\",\"records\":[]}\n")
	fi;
	cursorEpoch = disk.epoch;
	cursorPosition = (more -> disk.position[next] : disk.head);
	cursorHead = disk.head;
	for (i : 0 .. SLOTS - 1) {
		check(G7_no_gap, more || disk.position[i] == 0 || (given & 1 << disk.write[i]) != 0)
	}
	skip
}

active proctype relay() {
	do
	:: atomic { writes < WRITES ->
		pick(choice, SLOTS);
		d_step {
			writes++; disk.head++;
			disk.position[choice] = disk.head; disk.write[choice] = writes;
			printf("{\"op\":\"write\",\"author\":%d,\"record\":%d}\n", choice, writes);
			choice = 0
		}
	}
	:: d_step { read() }
	:: d_step { starts < STARTS -> note("restart"); start() }
	/* The copy may be taken while the relay runs. Until one is, restoring is a wipe. */
	:: d_step { starts < STARTS -> note("backup"); copy(backup, disk); skip }
	:: d_step { starts < STARTS -> note("restore"); copy(disk, backup); excuse = true; start() }
	:: d_step { disk.ended[cursorEpoch] != UNKNOWN ->
		note("forget"); /* FEED-3 */
		disk.ended[cursorEpoch] = UNKNOWN; excuse = true
	}
	od
}
