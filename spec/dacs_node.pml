/*
 * A pass behind a faulty node: DX-SCAN-7, DX-NODE-2 to DX-NODE-4 and DX-RETRY-6,
 * and the guarantee DX-G-9, both as safety and as liveness.
 *
 * The chain has ids from 1 to IDS. Each but the first may be a gap, and the chain
 * grows at any time. Transaction i stores program i, which never changes, so the
 * catalog of a run with no fault holds every program.
 *
 * In a faulty pass, a page is any run of neighbouring transactions at or below the
 * id that was asked for, the empty one included. A read may be an outage, of the
 * one locator or of the whole node, or "not found". By DX-G-8, the node does not
 * deny a program that the indexer holds twice running.
 *
 * A pass retries one locator and audits one, each in rotation. dacs_retry.pml has
 * the classes of retries. There is one chain, and the walk is one range.
 */
#ifndef IDS
#define IDS 4
#endif
#ifndef PAGE
#define PAGE 2
#endif

/* The faults. TWIN turns one on. */
#define PAGES_DO_NOT_OVERLAP 1 /* the next page is asked from below the last, and believed */
#define EMPTY_PAGE_ENDS_WALK 2
#define OUTAGE_IS_A_VERDICT  3
#define DENIAL_BELIEVED      4 /* the first time */
#define NOTHING_OWED         5
#define DEAD_LETTER_GIVEN_UP 6
#ifndef TWIN
#define TWIN 0
#endif

#define UNSEEN  0
#define OWED    1
#define RETRY   2 /* transient, or a dead letter */
#define HELD    3
#define DOUBTED 4
#define LOST    5 /* only a twin gets here */

bool exists[IDS + 1];
byte tip, cursor, program[IDS + 1];
byte retried, audited; /* where the two rotations stand */
bool faulty, complete;

bool seen[IDS + 1];    /* by this walk */
byte top, high, low, asked, length, l;
bool joined, stopped;
hidden byte i, n;

bool DXSCAN7_none_skipped = true, DXG9_nothing_lost = true;

/* Sets high and low to the ends of a page, or both to 0. */
inline page(start) {
	high = start; length = PAGE;
	if
	:: faulty -> select (high : 0 .. start); select (length : 1 .. PAGE)
	:: else
	fi;
	skip;
	d_step {
		do
		:: high > 0 && !exists[high] -> high--
		:: else -> break
		od;
		low = high; n = high;
		do
		:: n > 0 && length > 0 ->
			if
			:: exists[n] -> low = n; length--
			:: else
			fi;
			n--
		:: else -> break
		od;
		length = 0
	}
}

inline take() {
	d_step {
		for (i : 1 .. IDS) {
			seen[i] = seen[i] || exists[i] && low <= i && i <= high
		}
		skip
	}
}

/* DX-SCAN-7. A page that does not join fails the pass, which stands for its three tries. */
inline walk() {
	page(tip);
	top = high;
	do
	:: top <= cursor -> break
	:: else ->
		take();
		if
		:: low <= cursor || low == 1 -> joined = true; break
		:: else
		fi;
		asked = (TWIN == PAGES_DO_NOT_OVERLAP -> low - 1 : low);
		page(asked);
		if
		:: high == 0 && TWIN == EMPTY_PAGE_ENDS_WALK -> joined = true; break
		:: high > 0 && TWIN == PAGES_DO_NOT_OVERLAP
		:: high == asked && low < asked
		:: high == asked && low == asked && TWIN != PAGES_DO_NOT_OVERLAP ->
			asked--;
			page(asked);
			if
			:: high != asked -> break
			:: else
			fi
		:: else -> break
		fi
	od;
	skip;
	d_step {
		for (i : 1 .. IDS) {
			if
			:: joined && i > cursor && seen[i] -> program[i] = OWED
			:: else
			fi;
			seen[i] = false
		}
		cursor = (joined -> top : cursor);
		for (i : 1 .. IDS) {
			DXSCAN7_none_skipped = DXSCAN7_none_skipped && (i > cursor || !exists[i] || program[i] != UNSEEN)
		}
		stopped = !joined && top != cursor;
		top = 0; high = 0; low = 0; asked = 0; joined = false
	}
	assert(DXSCAN7_none_skipped)
}

#define holds(k) (program[k] == HELD || program[k] == DOUBTED)

inline gone() {
	DXG9_nothing_lost = !holds(l);
	assert(DXG9_nothing_lost);
	program[l] = (TWIN == DEAD_LETTER_GIVEN_UP -> LOST : RETRY)
}

/* DX-NODE-2 to DX-NODE-4 */
inline read() {
	if
	:: stopped
	:: !stopped -> program[l] = HELD
	:: !stopped && faulty -> stopped = true /* an outage of the whole node */
	:: !stopped && faulty && TWIN == OUTAGE_IS_A_VERDICT -> gone()
	:: !stopped && faulty && !holds(l) -> program[l] = RETRY /* one of this locator */
	:: !stopped && faulty && holds(l)
	:: !stopped && faulty && !holds(l) -> gone() /* "not found" */
	:: !stopped && faulty && program[l] == HELD && TWIN != DENIAL_BELIEVED -> program[l] = DOUBTED
	:: !stopped && faulty && program[l] == HELD && TWIN == DENIAL_BELIEVED -> gone()
	fi
}

/* Reads the next program after turn that is in a state from least to most. */
inline rotate(turn, least, most) {
	d_step {
		l = 0;
		for (i : 1 .. IDS) {
			n = (turn + i - 1) % IDS + 1;
			l = (l == 0 && least <= program[n] && program[n] <= most -> n : l)
		}
		skip
	}
	if
	:: l > 0 -> read(); turn = (stopped -> turn : l)
	:: else
	fi
}

inline judge() {
	d_step {
		complete = true; l = 0; stopped = false;
		for (i : 1 .. IDS) {
			complete = complete && (!exists[i] || holds(i))
		}
		skip
	}
}

active proctype indexer() {
	atomic { exists[1] = true; tip = 1 }
	do
	:: atomic { /* a transaction, perhaps after a gap */
		tip < IDS ->
		select (l : tip + 1 .. IDS);
		exists[l] = true; tip = l;
		judge()
	}
	:: atomic { /* a pass */
		if
		:: faulty = true
		:: faulty = false
		fi;
		walk();
		for (l : 1 .. IDS) {
			if
			:: program[l] == OWED -> read(); program[l] = (program[l] == OWED && TWIN == NOTHING_OWED -> LOST : program[l])
			:: else
			fi
		}
		l = 0;
		rotate(retried, RETRY, RETRY);
		rotate(audited, HELD, DOUBTED);
		judge()
	}
	od
}

ltl DXG9_heals { (<> [] !faulty) -> <> [] complete }
