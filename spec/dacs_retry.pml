/*
 * The retry scheduler: DX-RETRY-1 to DX-RETRY-5, and the guarantee DX-G-4 as
 * liveness.
 *
 * Any scan may succeed, be rejected or fail otherwise. The counters play no part:
 * each delay is any of 1 to DELAY ticks, and any transient failure may or may not be
 * the last, which covers every backoff with a cap. The chain may mention any locator
 * at any time, as often as it likes, which also stands for an audit or the turn of a
 * dead letter. Every pass here succeeds; dacs_node.pml has those that do not. One
 * locator, chosen freely, is watched.
 *
 * Time is relative, so that runs are endless in a finite space. A due time above
 * NOW lies that many ticks ahead. Those below NOW keep only their order.
 */
#ifndef LOCATORS
#define LOCATORS 4
#endif
#ifndef SLOTS
#define SLOTS 2
#endif
#ifndef RETRIES
#define RETRIES 2
#endif
#ifndef REJECTED_READS
#define REJECTED_READS 1
#endif
#ifndef DELAY
#define DELAY 2
#endif
#define NOW LOCATORS

/* The faults. TWIN turns one on. */
#define TRANSIENT_TAKE_ALL      1
#define REJECTED_TAKE_ALL       2
#define YIELD_ONLY_ON_REJECTION 3 /* a slot is kept through any other failure */
#define FREE_SLOTS_NOT_FILLED   4
#define REJECTED_DEAD_LETTER    5
#ifndef TWIN
#define TWIN 0
#endif

#define IDLE      0 /* never failed, succeeded since, or a dead letter */
#define TRANSIENT 1
#define SCHEDULED 2
#define WAITING   3

byte state[LOCATORS], due[LOCATORS];
byte line[LOCATORS], waiting, scheduled;
byte watched;

bool pending;  /* the watched one is in a class, and the last step did not scan it */
bool passed;   /* the last step was a pass */
bool advanced; /* and the clock had advanced before it */
bool rejected; /* the watched one was rejected, and has not succeeded since */
bool DXG4_none_dropped = true;

byte batch[RETRIES], size, step, left, l, wait;
hidden byte i, j, n, best, limit, chosen, older[LOCATORS];

#define timed(k) (state[k] == TRANSIENT || state[k] == SCHEDULED)

inline leaveLine(from) {
	for (j : from .. LOCATORS - 2) {
		line[j] = line[j + 1]
	}
	line[LOCATORS - 1] = 0;
	waiting--
}

inline scheduleFront() {
	state[line[0]] = SCHEDULED; due[line[0]] = NOW; scheduled++;
	leaveLine(0)
}

/* Takes l out of whatever class it is in. */
inline clear() {
	if
	:: state[l] == SCHEDULED -> scheduled--
	:: state[l] == WAITING ->
		n = 0;
		do
		:: line[n] != l -> n++
		:: else -> break
		od;
		leaveLine(n)
	:: else
	fi;
	state[l] = IDLE; due[l] = 0
}

/* DX-RETRY-5: l has failed, and is in the rejected class or enters it. */
inline place(yields) {
	if
	:: state[l] == WAITING
	:: state[l] == SCHEDULED && (waiting == 0 || !(yields)) -> due[l] = NOW + wait
	:: state[l] < SCHEDULED && waiting == 0 && scheduled < SLOTS ->
		state[l] = SCHEDULED; due[l] = NOW + wait; scheduled++
	:: else ->
		if
		:: state[l] == SCHEDULED -> scheduled--; scheduleFront()
		:: else
		fi;
		state[l] = WAITING; due[l] = 0; line[waiting] = l; waiting++
	fi
}

/* DX-RETRY-1 to DX-RETRY-3 */
inline scan() {
	if
	:: d_step { clear(); rejected = rejected && l != watched } /* success */
	:: state[l] < SCHEDULED || TWIN == REJECTED_DEAD_LETTER -> d_step { clear(); skip }
	:: select (wait : 1 .. DELAY);
		if
		:: d_step { place(true); rejected = rejected || l == watched } /* rejection */
		:: state[l] < SCHEDULED -> state[l] = TRANSIENT; due[l] = NOW + wait
		:: state[l] >= SCHEDULED && TWIN == YIELD_ONLY_ON_REJECTION -> d_step { place(false); skip }
		/* Otherwise any failure of a rejected locator does what a rejection does. */
		fi
	fi;
	pending = pending && l != watched;
	l = 0; wait = 0;
	DXG4_none_dropped = !rejected || state[watched] >= SCHEDULED;
	assert(DXG4_none_dropped)
}

/* Moves the clock by one tick, or by none, and closes the gaps among past times. */
inline tick(by) {
	for (i : 0 .. LOCATORS - 1) {
		older[i] = 0
	}
	for (i : 0 .. LOCATORS - 1) {
		if
		:: timed(i) && due[i] < NOW + by ->
			for (n : due[i] .. NOW + by - 1) {
				best = 0;
				for (j : 0 .. LOCATORS - 1) {
					best = best || timed(j) && due[j] == n
				}
				older[i] = older[i] + best
			}
		:: else
		fi
	}
	for (i : 0 .. LOCATORS - 1) {
		due[i] = (timed(i) -> (older[i] > 0 -> NOW - older[i] : due[i] - by) : 0)
	}
}

/* Adds due locators of a class to the batch, by due time and locator, up to a size. */
inline fill(class, upTo) {
	limit = upTo;
	do
	:: best = LOCATORS;
		for (i : 0 .. LOCATORS - 1) {
			if
			:: state[i] == class && due[i] <= NOW && !(chosen & 1 << i) && (best == LOCATORS || due[i] < due[best]) -> best = i
			:: else
			fi
		}
		if
		:: best < LOCATORS && size < limit -> batch[size] = best; size++; chosen = chosen | 1 << best
		:: else -> break
		fi
	od
}

/* DX-RETRY-4. Scanning starts at step, where the transient ones do, and goes round. */
inline selectRetries() {
	do
	:: waiting > 0 && scheduled < SLOTS && TWIN != FREE_SLOTS_NOT_FILLED -> scheduleFront()
	:: else -> break
	od;
	chosen = 0;
	if
	:: TWIN == TRANSIENT_TAKE_ALL -> fill(TRANSIENT, RETRIES)
	:: else
	fi;
	fill(SCHEDULED, (TWIN == REJECTED_TAKE_ALL || size + REJECTED_READS > RETRIES -> RETRIES : size + REJECTED_READS));
	step = size;
	fill(TRANSIENT, RETRIES);
	skip
}

active proctype indexer() {
	select (watched : 0 .. LOCATORS - 1);
	do
	:: atomic { /* a mention */
		select (l : 0 .. LOCATORS - 1);
		passed = false; advanced = false; pending = state[watched] != IDLE;
		scan();
		d_step { tick(0); skip }
	}
	:: atomic { /* a pass, with the clock advanced or not */
		if
		:: advanced = true; d_step { tick(1); skip }
		:: advanced = false
		fi;
		passed = true; pending = state[watched] != IDLE;
		d_step { selectRetries() }
		left = size;
		do
		:: left > 0 ->
			step = step % size; l = batch[step]; batch[step] = 0; step++; left--;
			scan()
		:: else -> break
		od;
		size = 0; step = 0;
		d_step { tick(0); skip }
	}
	od
}

ltl DXG4_none_starves { ([] <> advanced) -> [] <> !pending }
/* False: locators that fall due at one instant are scanned lowest first. */
ltl DXG4_without_its_condition { ([] <> passed) -> [] <> !pending }
