/*
 * One listing's revocation queue: DX-QUEUE-1 to DX-QUEUE-4, and the guarantees
 * DX-G-2 and DX-G-3 both as liveness and with their bounds.
 *
 * Locators below OWN are stored by the listing's owner, and the rest by strangers.
 * Before each pass, any of them may be scanned in any order with new content, for
 * ever, so that a few locators stand for an endless flood. An examination gives any
 * verdict but "verified". One locator, chosen freely, is watched: it alone may be valid,
 * since a revocation ends the queue's work and so only shortens a wait.
 *
 * Passes go on for ever, since between two of them each scan makes the queue longer.
 * LIVENESS_ONLY turns the deadlines off, so that a twin has to starve a candidate
 * for ever to be refuted.
 *
 * Strangers' locators are alike, and so are the owner's: the watched one is the
 * first or the last.
 */
#ifndef OWN
#define OWN 3
#endif
#ifndef OTHERS
#define OTHERS 3
#endif
#ifndef MARKERS
#define MARKERS 2
#endif
#define ALL (OWN + OTHERS)

/* The faults. TWIN turns one on. */
#define NO_PRIORITY            1 /* a turn takes candidates in queue order alone */
#define UNREADABLE_STAYS_AHEAD 2
#define MENTION_MOVES_BACK     3 /* a pending candidate that is scanned again loses its place */
#define ONLY_OWNERS_IF_ANY     4 /* what the owner's candidates leave of a turn is not used */
#define UNREADABLE_DROPPED     5
#ifndef TWIN
#define TWIN 0
#endif

/* The pending candidates, front first. The others need no state here. */
byte queue[ALL], length;
byte watched;
bool revoked;

bool waits;     /* the watched one is pending, and was not examined since it joined the back */
bool room;      /* the last turn started with fewer than MARKERS of the owner's pending */
byte turnsLeft; /* what its guarantee still allows it */
bool owed;      /* it has been queued, and has had no verdict since */

hidden byte i, at, n, owners, ahead, c;
byte turn[MARKERS], taken, step;

#define own(l) ((l) < OWN)

inline find(l) {
	at = 0;
	do
	:: at < length && queue[at] != l -> at++
	:: else -> break
	od
}

inline remove() {
	do
	:: at + 1 < length -> queue[at] = queue[at + 1]; at++
	:: else -> break
	od;
	length--;
	queue[length] = 0
}

/* Sets c to the kth locator that is not pending, from 0. */
inline nthAbsent(k) {
	n = 0;
	for (i : 0 .. ALL - 1) {
		find(i);
		c = (at == length && n == k -> i : c);
		n = n + (at == length)
	}
}

/* DX-QUEUE-1 */
inline enqueue(l) {
	find(l);
	if
	:: at < length && TWIN == MENTION_MOVES_BACK -> remove(); queue[length] = l; length++
	:: at == length -> queue[length] = l; length++
	:: else
	fi;
	if
	:: l == watched -> owed = true
	:: else
	fi
}

inline take(wanted) {
	for (i : 0 .. ALL - 1) {
		if
		:: i < length && taken < MARKERS && (wanted) -> turn[taken] = queue[i]; taken++
		:: else
		fi
	}
}

/* Gives the watched candidate its deadline, if it has none. */
inline promise() {
	find(watched);
	owners = 0; ahead = 0;
	for (i : 0 .. ALL - 1) {
		owners = owners + (i < length && own(queue[i]));
		ahead = ahead + (i < at && own(queue[i]) == own(watched))
	}
	room = owners < MARKERS;
	if
	:: at < length && !waits -> waits = true; turnsLeft = (own(watched) -> ahead / MARKERS : ahead) + 1
	:: else
	fi
}

/* DX-QUEUE-2 */
inline choose() {
	if
	:: TWIN == NO_PRIORITY -> take(true)
	:: else ->
		take(own(queue[i]));
		n = taken;
		take(!own(queue[i]) && !(TWIN == ONLY_OWNERS_IF_ANY && n > 0))
	fi
}

inline examined() {
	c = turn[step]; turn[step] = 0; step++;
	if
	:: c == watched -> waits = false; turnsLeft = 0
	:: else
	fi;
	find(c)
}

bool DXG2_in_time = true, DXG3_in_time = true, DXQUEUE4_none_dropped = true;

/* Counts the turn against the watched candidate's deadline. */
inline account() {
	find(watched);
	DXQUEUE4_none_dropped = !owed || at < length;
#ifndef LIVENESS_ONLY
	turnsLeft = turnsLeft - (waits && (own(watched) || room));
	DXG2_in_time = !(waits && own(watched) && turnsLeft == 0);
	DXG3_in_time = !(waits && !own(watched) && turnsLeft == 0)
#endif
}

active proctype indexer() {
	if
	:: watched = 0
	:: watched = ALL - 1
	fi;
	do
	:: revoked -> break
	:: atomic { /* A scan finds a new marker, or new content at a rejected one. */
		!revoked && length < ALL ->
		select (step : 0 .. ALL - 1 - length);
		d_step { nthAbsent(step); enqueue(c); step = 0 }
	}
	:: atomic { /* The rest of a pass. */
		!revoked ->
		if
		:: owed -> d_step { enqueue(watched); skip } /* a mention */
		:: true
		fi;
		d_step { promise(); choose(); skip }
		do /* DX-QUEUE-3 */
		:: step < taken && !revoked -> d_step { /* unreadable */
			examined();
			if
			:: TWIN == UNREADABLE_STAYS_AHEAD
			:: TWIN == UNREADABLE_DROPPED -> remove()
			:: else -> remove(); queue[length] = c; length++
			fi;
			skip
		}
		:: step < taken && !revoked -> d_step { /* rejected */
			examined(); remove();
			owed = owed && c != watched
		}
		:: step < taken && !revoked && turn[step] == watched -> d_step { /* verified */
			examined(); remove();
			owed = false; revoked = true
		}
		:: else -> break
		od;
		step = 0; taken = 0;
		d_step { account() }
		assert(DXQUEUE4_none_dropped);
		assert(DXG2_in_time);
		assert(DXG3_in_time)
	}
	od
}

#define G2 ([] ((waits && watched < OWN) -> <> !waits))
#define G3 (([] <> room) -> [] (waits -> <> !waits))
ltl fair { G2 && G3 }
ltl DXG2_owners_first { G2 }
ltl DXG3_none_starves { G3 }
/* False: without room, the owner's candidates fill every turn. */
ltl DXG3_without_its_condition { [] (waits -> <> !waits) }
