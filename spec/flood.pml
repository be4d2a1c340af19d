/*
 * The flood bound, POL-12, with POL-6 to POL-9: two relays that follow each other,
 * one honest author, and an attacker with many keys. Lean proves it for one relay.
 *
 * Anyone publishes at any relay at any moment, and a relay may restart. The
 * tolerance is one tick, so a record is signed at the tick of its publish, and
 * has until the end of the next to travel. Records have ages in place of
 * timestamps, and the attacker's keys are kept sorted. So the states are finite
 * although the runs are not: there is no bound on time or on publishes.
 */
#define RELAYS 2
#ifndef OPEN
#define OPEN 1 /* maxTotalEntries - reservedEntries */
#endif
#ifndef NETWORKS
#define NETWORKS 1 /* k: 1 or 2 */
#endif
#ifndef SHARE
#define SHARE 1
#endif
#ifndef TRAVELLING
#define TRAVELLING 1 /* L */
#endif
#define TTL 2

#ifndef TWIN
#define TWIN 0
#endif
#define broken(fault) (TWIN == fault)
#define NO_INHERITANCE        1 /* POL-7: a replicated record is always charged to nobody */
#define NO_GRACE              2 /* POL-6: a place ends when its record expires */
#define GRACE_LOST_AT_RESTART 3 /* POL-9 */

#define RESERVED (TRAVELLING + RELAYS * NETWORKS * SHARE + 1)
#define TOTAL (OPEN + RESERVED)
/* Author 0 is honest. The attacker has enough keys to fill a relay alone. */
#define AUTHORS (1 + TOTAL)
#define HONEST_NETWORK 3 /* The attacker's are numbered from 1, and 0 is nobody. */

/*
 * An author is one number, with seven bits for each relay: the age of its place
 * there, that place's charge, and the age of a record on its way there. An
 * age is 1 in the tick of signing, and 0 stands for none.
 */
short author[AUTHORS];
#define field(a, x, at, mask) ((author[a] >> (7 * (x) + (at))) & (mask))
#define set(a, x, at, mask, v) author[a] = (author[a] & ~((mask) << (7 * (x) + (at)))) | ((v) << (7 * (x) + (at)))
#define age(a, x)           field(a, x, 0, 7)
#define charge(a, x)        field(a, x, 3, 3)
#define coming(a, x)        field(a, x, 5, 3)
#define setAge(a, x, v)     set(a, x, 0, 7, v)
#define setCharge(a, x, v)  set(a, x, 3, 3, v)
#define setComing(a, x, v)  set(a, x, 5, 3, v)
#define endPlace(a, x)      set(a, x, 0, 31, 0)
#define live(a, x)          (age(a, x) != 0 && age(a, x) <= 1 + TTL)
#define LAST_AGE            (1 + TTL + !broken(NO_GRACE))

byte travelling, who, where, network;
hidden byte POL12_flood_bound = 1;
hidden byte i, j, places, records, charges, victim, overdue, isNew, stored;
hidden short swapped;

#define when(condition, action) if :: condition -> action :: else fi
#define each(k, n) for (k : 0 .. (n) - 1)
#define harms(a) POL12_flood_bound = ((a) != 0); assert(POL12_flood_bound)

inline survey() {
	places = 0; records = 0; charges = 0; victim = AUTHORS;
	each(i, AUTHORS) {
		places = places + (age(i, where) != 0);
		records = records + live(i, where);
		charges = charges + (charge(i, where) == network);
		/* Among equals the honest author is the victim, which is the worst case. */
		when(live(i, where) && (victim == AUTHORS || age(i, where) > age(victim % AUTHORS, where)), victim = i)
	}
	skip
}

/* Judges the record of `who`, of the given age, at the relay `where`. */
inline judge(signed, replicated) {
	survey();
	stored = false;
	isNew = !replicated && !live(who, where) && !charge(who, where); /* POL-7 */
	if
	:: live(who, where) -> stored = signed < age(who, where)
	:: isNew && places >= OPEN && charges >= SHARE -> printf("  over_share\n"); harms(who)
	:: else ->
		if
		:: records < TOTAL -> stored = true
		:: records >= TOTAL && signed + replicated > age(victim % AUTHORS, where) -> printf("  full\n"); harms(who)
		:: else -> printf("  evicts %d\n", victim); harms(victim); endPlace(victim, where); stored = true
		fi
	fi;
	if
	:: stored ->
		setAge(who, where, signed);
		when(isNew, setCharge(who, where, network));
		when(replicated && broken(NO_INHERITANCE), setCharge(who, where, 0))
	:: else
	fi
}

/* The attacker's keys are all alike, so their order is no part of the state. */
inline rest() {
	for (i : 2 .. AUTHORS - 1) {
		j = i;
		do
		:: j > 1 && author[j - 1] < author[j] -> swapped = author[j]; author[j] = author[j - 1]; author[j - 1] = swapped; j--
		:: else -> break
		od
	}
	who = 0; where = 0; network = 0
}

inline publish() {
	printf("author %d publishes at relay %d from network %d\n", who, where, network);
	judge(1, false);
	if
	:: stored && !coming(who, 1 - where) -> setComing(who, 1 - where, 1); travelling++
	:: else /* A record that is already on its way is sent as its replacement. */
	fi
}

/* What arrives is the author's newest record at the other relay. */
inline arrive() {
	printf("the record of author %d arrives at relay %d\n", who, where);
	setComing(who, where, 0);
	travelling--;
	if
	:: live(who, 1 - where) -> judge(age(who, 1 - where), true)
	:: else
	fi
}

inline tick() {
	overdue = false;
	each(i, AUTHORS) { each(j, RELAYS) { overdue = overdue || coming(i, j) == 2 } }
	if
	:: !overdue ->
		printf("tick\n");
		each(i, AUTHORS) {
			each(j, RELAYS) {
				when(coming(i, j), setComing(i, j, 2));
				when(age(i, j), setAge(i, j, age(i, j) + 1));
				when(age(i, j) > LAST_AGE, endPlace(i, j))
			}
		}
	:: else
	fi
}

inline restart() {
	printf("relay %d restarts\n", where);
	each(i, AUTHORS) { when(!live(i, where) && broken(GRACE_LOST_AT_RESTART), endPlace(i, where)) }
	skip
}

active proctype fleet() {
	do
	:: atomic {
		if :: where = 0 :: where = 1 fi;
		do
		:: who < AUTHORS - 1 -> who++
		:: who < 2 || author[who] != author[who - 1] -> break
		:: who == AUTHORS - 1 -> break
		od;
		if :: who == 0 -> network = HONEST_NETWORK :: who != 0 -> network = 1 :: who != 0 -> network = NETWORKS fi;
		if
		:: d_step { travelling < TRAVELLING || coming(who, 1 - where) -> publish(); rest() }
		:: d_step { coming(who, where) -> arrive(); rest() }
		:: d_step { who == 0 && where == 0 -> tick(); rest() }
		:: d_step { who == 0 -> restart(); rest() }
		:: else -> who = 0; where = 0; network = 0
		fi
	}
	od
}
