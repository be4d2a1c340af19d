/*
 * The rules that every model of the signed directory shares: SPEC.md, sections
 * 2 to 4 and 6. Call these inlines inside a d_step.
 *
 * The including file defines DIRECTORIES, and CURSORS for each directory. Time
 * is in ticks.
 */
#include "properties.pml"

#ifndef AUTHORS
#define AUTHORS 2
#endif
#ifndef DIGESTS
#define DIGESTS 2 /* payloads for each author and timestamp: 1 or 2 */
#endif
#ifndef PER_AUTHOR
#define PER_AUTHOR 1 /* maxEntriesPerAuthor */
#endif
#ifndef TOTAL
#define TOTAL 2 /* maxTotalEntries */
#endif
#ifndef TTL
#define TTL 1
#endif
#ifndef TOLERANCE
#define TOLERANCE 1
#endif
#ifndef TICKS
#define TICKS 1 /* how far the clock runs */
#endif

/*
 * A record is a decimal number: its timestamp, a digit for its author, and a
 * digit for its kind. Kinds 0 and 1 are genuine, and 0 has the lower digest.
 * Kinds 2 and 3 are the same with a forged signature.
 */
#define record(t, a, k) ((t) * 100 + (a) * 10 + (k))
#define stamp(r)  ((r) / 100)
#define author(r) ((r) / 10 % 10)
#define kind(r)   ((r) % 10)
#define digest(r) ((r) % 2)
#define forged(r) (kind(r) >= 2)
#define KIND_MALFORMED 4
#define KIND_TOO_LARGE 5

#define expired(r, t) ((t) > stamp(r) + TTL)               /* TIME-1 */
#define ahead(r, t)   (stamp(r) >= (t) + TOLERANCE)        /* TIME-2 */
#define visible(r, t) (!expired(r, t) && !ahead(r, t))
#define timely(r, t)  (visible(r, t) && (t) - stamp(r) < TOLERANCE) /* PUB-4 */

/*
 * Positions and uses matter only by their order, so they are kept as ranks.
 * That leaves finitely many states however many records are stored.
 */
typedef Directory {
	byte n;
	short held[TOTAL];    /* in feed order */
	byte used[TOTAL];     /* 0 for the least recently used */
	byte mark[TOTAL];     /* for the including model; 0 when stored */
	byte cursor[CURSORS]  /* how many held records stand before the cursor */
};
Directory dir[DIRECTORIES];

mtype = {
	DISABLED, MALFORMED, TOO_LARGE, BAD_TIMESTAMP, RATE_LIMITED, BAD_SIGNATURE,
	DUPLICATE, STORED, STALE, FULL, ADMITTED,
	PUB_1, PUB_2, PUB_3, PUB_4, PUB_5, PUB_6, PUB_7, PUB_8, PUB_9, PUB_10, PUB_11,
	PUB_12, PUB_13, PUB_14, PUB_19, EVI_3, REP_3, REP_4
};

/* Results and scratch, which do not outlive a d_step. */
#define NONE 255
hidden byte status, rule;
hidden byte live, shown, victim, top;          /* of the directory; see survey */
hidden byte own, ownShown, oldest, newest, tie, heldStamp; /* of one author */
hidden byte displaced, found;
hidden short got[TOTAL];
hidden int i, j, k;

#define each(v, d) for (v : 0 .. dir[d].n - 1)
#define when(condition, action) if :: condition -> action :: else fi
#define answer(s, r) status = s; rule = r
#define accepted(s) (s == STORED || s == DUPLICATE)

/* EVI-1: by timestamp, then by last use. */
#define age(d, x) (stamp(dir[d].held[x]) * TOTAL + dir[d].used[x])

/* Counts the records that are live at t, and finds those that the table names. */
inline survey(d, a, t) {
	live = 0; shown = 0; own = 0; ownShown = 0; heldStamp = 0;
	victim = NONE; top = NONE; oldest = NONE; newest = NONE;
	each(i, d) {
		if
		:: expired(dir[d].held[i], t)
		:: else ->
			live++;
			shown = shown + !ahead(dir[d].held[i], t);
			when(victim == NONE || age(d, i) < age(d, victim), victim = i);
			when(top == NONE || age(d, i) > age(d, top), top = i);
			if
			:: author(dir[d].held[i]) == a ->
				own++;
				ownShown = ownShown + !ahead(dir[d].held[i], t);
				when(oldest == NONE || age(d, i) < age(d, oldest), oldest = i);
				when(newest == NONE || age(d, i) > age(d, newest), newest = i);
				when(!ahead(dir[d].held[i], t) && stamp(dir[d].held[i]) > heldStamp,
					heldStamp = stamp(dir[d].held[i]))
			:: else
			fi
		fi
	}
}

/* EVI-2. */
inline use(d, x) {
	each(j, d) { when(dir[d].used[j] > dir[d].used[x], dir[d].used[j]--) }
	dir[d].used[x] = dir[d].n - 1
}

inline drop(d, x) {
	use(d, x);
	for (j : 0 .. CURSORS - 1) { when(dir[d].cursor[j] > x, dir[d].cursor[j]--) }
	dir[d].n--;
	for (j : x .. dir[d].n - 1) {
		dir[d].held[j] = dir[d].held[j + 1];
		dir[d].used[j] = dir[d].used[j + 1];
		dir[d].mark[j] = dir[d].mark[j + 1]
	}
	j = dir[d].n;
	dir[d].held[j] = 0; dir[d].used[j] = 0; dir[d].mark[j] = 0
}

/* Deletes the expired records, and the one at index x unless that is NONE. */
inline sweep(d, t, x) {
	i = dir[d].n;
	do
	:: i > 0 ->
		i--;
		if
		:: i == x || expired(dir[d].held[i], t) || broken(SWEEP_HIDDEN) && ahead(dir[d].held[i], t) ->
			check(G9_nothing_lost, i == x || t > stamp(dir[d].held[i]) + TTL);
			drop(d, i)
		:: else
		fi
	:: else -> break
	od;
	skip
}

/* RUN-2. */
inline forgetUses(d) {
	each(i, d) { dir[d].used[i] = i }
}

#define replace(x, r) displaced = x; answer(STORED, r)
#define givesWay(d, x, t) (ahead(dir[d].held[x], t) && !broken(HIDDEN_KEEPS_ITS_PLACE))

/* The table of section 3 from PUB-6 on, with the changes of section 7. */
inline decide(d, r, t, replicated) {
	survey(d, author(r), t);
	tie = NONE;
	each(i, d) { when(dir[d].held[i] / 10 == r / 10, tie = i) }
	if
	:: replicated && !(broken(TWO_SIDED_WINDOW) -> timely(r, t) : visible(r, t)) ->
		answer(BAD_TIMESTAMP, REP_3)
	:: else -> if
	:: forged(r) && !(broken(PEERS_ARE_TRUSTED) && replicated) -> answer(BAD_SIGNATURE, PUB_6)
	:: else -> if
	:: !visible(r, t) && !broken(NO_SECOND_LOOK) -> answer(BAD_TIMESTAMP, PUB_19)
	:: else -> if
	:: tie != NONE ->
		if
		:: digest(r) == digest(dir[d].held[tie]) ->
			answer(DUPLICATE, PUB_7);
			when(broken(DUPLICATE_ENTERS_FEED), replace(tie, PUB_7))
		:: digest(r) < digest(dir[d].held[tie]) && !broken(FIRST_ARRIVAL_WINS) -> replace(tie, PUB_8)
		:: else -> answer(STALE, PUB_9)
		fi
	:: else -> if
	:: own >= PER_AUTHOR + broken(AUTHOR_CAP_OFF_BY_ONE) ->
		if
		:: givesWay(d, newest, t) -> replace(newest, EVI_3)
		:: !givesWay(d, newest, t) && stamp(r) > stamp(dir[d].held[oldest]) -> replace(oldest, PUB_10)
		:: else -> answer(STALE, PUB_11)
		fi
	:: else -> if
	:: live >= TOTAL + broken(TOTAL_CAP_OFF_BY_ONE) ->
		if
		:: givesWay(d, top, t) -> replace(top, EVI_3)
		:: else ->
			if
			:: stamp(r) < stamp(dir[d].held[victim]) && !broken(EVICT_FOR_OLDER) -> answer(FULL, PUB_12)
			:: stamp(r) == stamp(dir[d].held[victim]) && replicated && !broken(REPLICATED_TIE_EVICTS) ->
				answer(FULL, REP_4)
			:: else -> replace(victim, PUB_13)
			fi
		fi
	:: else -> replace(NONE, PUB_14)
	fi fi fi fi fi fi
}

/* Decides on r, and stores it at the next position (FEED-1) if that is the answer. */
inline store(d, r, t, replicated) {
	decide(d, r, t, replicated);
	check(G3_never_stored, status != STORED || stamp(r) < t + TOLERANCE);
	/* A refusal has to be justified by visible records alone. */
	check(G3_never_in_the_way,
		(status != FULL || shown == TOTAL) &&
		(status != STALE || (tie != NONE -> visible(dir[d].held[tie], t) : ownShown == PER_AUTHOR)));
	if
	:: status != STORED
	:: status == STORED && broken(REPLACE_IN_PLACE) && displaced != NONE ->
		dir[d].held[displaced] = r;
		dir[d].mark[displaced] = 0
	:: else ->
		sweep(d, t, displaced);
		found = 0;
		each(i, d) { found = found + (author(dir[d].held[i]) == author(r)) }
		check(G2_caps, dir[d].n < TOTAL && found < PER_AUTHOR);
		dir[d].held[dir[d].n] = r;
		dir[d].used[dir[d].n] = dir[d].n;
		dir[d].n++
	fi
}

#define servable(r, t) \
	((!expired(r, t) || broken(SERVE_UNTIL_SWEPT)) && (!ahead(r, t) || broken(SERVE_HIDDEN)))

/* Gives r to a reader, as got[found]. */
inline serve(r, t) {
	check(G1_authentic, !forged(r));
	check(G2_nothing_expired, t <= stamp(r) + TTL);
	check(G3_never_served, stamp(r) < t + TOLERANCE);
	got[found] = r;
	found++
}

/* GET-1: newest first, and each is a use. */
inline get(d, a, t) {
	found = 0;
	do
	::	k = NONE;
		each(i, d) {
			when(author(dir[d].held[i]) == a && servable(dir[d].held[i], t) &&
				(found == 0 || dir[d].held[i] < got[found - 1]) &&
				(k == NONE || dir[d].held[i] > dir[d].held[k]), k = i)
		}
		if
		:: k == NONE -> break
		:: else -> serve(dir[d].held[k], t); use(d, k)
		fi
	od;
	skip
}
