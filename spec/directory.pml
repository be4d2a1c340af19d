/*
 * The rules that commit.pml and replication.pml share: SPEC.md, sections 2 to 4
 * and 6, for genuine records and a clock that never goes back, so that no record
 * is hidden. The rules themselves are checked in Lean. Call these inlines inside
 * a d_step.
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
 * digit for its digest.
 */
#define record(t, a, k) ((t) * 100 + (a) * 10 + (k))
#define stamp(r)  ((r) / 100)
#define author(r) ((r) / 10 % 10)
#define digest(r) ((r) % 10)

#define expired(r, t) ((t) > stamp(r) + TTL)               /* TIME-1 */
#define ahead(r, t)   (stamp(r) >= (t) + TOLERANCE)        /* TIME-2 */
#define visible(r, t) (!expired(r, t) && !ahead(r, t))

/*
 * Positions and uses matter only by their order, so they are kept as ranks.
 * That leaves finitely many states however many records are stored.
 */
typedef Directory {
	byte n;
	short held[TOTAL];    /* in feed order */
	byte used[TOTAL];     /* 0 for the least recently used */
	byte cursor[CURSORS]  /* how many held records stand before the cursor */
};
Directory dir[DIRECTORIES];

mtype = {
	BAD_TIMESTAMP, DUPLICATE, STORED, STALE, FULL,
	PUB_7, PUB_8, PUB_9, PUB_10, PUB_11, PUB_12, PUB_13, PUB_14, PUB_19, REP_4
};

/* Results and scratch, which do not outlive a d_step. */
#define NONE 255
hidden byte status, rule;
hidden byte live, victim;                 /* of the directory; see survey */
hidden byte own, oldest, tie, heldStamp; /* of one author */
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
	live = 0; own = 0; heldStamp = 0;
	victim = NONE; oldest = NONE;
	each(i, d) {
		if
		:: expired(dir[d].held[i], t)
		:: else ->
			live++;
			when(victim == NONE || age(d, i) < age(d, victim), victim = i);
			if
			:: author(dir[d].held[i]) == a ->
				own++;
				when(oldest == NONE || age(d, i) < age(d, oldest), oldest = i);
				when(stamp(dir[d].held[i]) > heldStamp, heldStamp = stamp(dir[d].held[i]))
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
		dir[d].used[j] = dir[d].used[j + 1]
	}
	j = dir[d].n;
	dir[d].held[j] = 0; dir[d].used[j] = 0
}

/* Deletes the expired records, and the one at index x unless that is NONE. */
inline sweep(d, t, x) {
	i = dir[d].n;
	do
	:: i > 0 ->
		i--;
		when(i == x || expired(dir[d].held[i], t), drop(d, i))
	:: else -> break
	od;
	skip
}

/* RUN-2. */
inline forgetUses(d) {
	each(i, d) { dir[d].used[i] = i }
}

#define replace(x, r) displaced = x; answer(STORED, r)

/* The table of section 3 from PUB-7 on, with the changes of section 7. */
inline decide(d, r, t, replicated) {
	survey(d, author(r), t);
	tie = NONE;
	each(i, d) { when(dir[d].held[i] / 10 == r / 10, tie = i) }
	if
	:: !visible(r, t) -> answer(BAD_TIMESTAMP, PUB_19) /* or REP-3 */
	:: else -> if
	:: tie != NONE ->
		if
		:: digest(r) == digest(dir[d].held[tie]) ->
			answer(DUPLICATE, PUB_7);
			when(broken(DUPLICATE_ENTERS_FEED), replace(tie, PUB_7))
		:: digest(r) < digest(dir[d].held[tie]) -> replace(tie, PUB_8)
		:: else -> answer(STALE, PUB_9)
		fi
	:: else -> if
	:: own >= PER_AUTHOR ->
		if
		:: stamp(r) > stamp(dir[d].held[oldest]) -> replace(oldest, PUB_10)
		:: else -> answer(STALE, PUB_11)
		fi
	:: else -> if
	:: live >= TOTAL ->
		if
		:: stamp(r) < stamp(dir[d].held[victim]) -> answer(FULL, PUB_12)
		:: stamp(r) == stamp(dir[d].held[victim]) && replicated -> answer(FULL, REP_4)
		:: else -> replace(victim, PUB_13)
		fi
	:: else -> replace(NONE, PUB_14)
	fi fi fi fi
}

/* Decides on r, and stores it at the next position (FEED-1) if that is the answer. */
inline store(d, r, t, replicated) {
	decide(d, r, t, replicated);
	if
	:: status == STORED ->
		sweep(d, t, displaced);
		dir[d].held[dir[d].n] = r;
		dir[d].used[dir[d].n] = dir[d].n;
		dir[d].n++
	:: else
	fi
}

/* GET-1: newest first, and each is a use. */
inline get(d, a, t) {
	found = 0;
	do
	::	k = NONE;
		each(i, d) {
			when(author(dir[d].held[i]) == a && visible(dir[d].held[i], t) &&
				(found == 0 || dir[d].held[i] < got[found - 1]) &&
				(k == NONE || dir[d].held[i] > dir[d].held[k]), k = i)
		}
		if
		:: k == NONE -> break
		:: else -> got[found] = dir[d].held[k]; found++; use(d, k)
		fi
	od;
	skip
}
