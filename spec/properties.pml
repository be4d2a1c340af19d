/*
 * The safety properties of the signed directory, and the deliberate faults that
 * make its broken twins. Rule ids are those of SPEC.md.
 */

/* Each property is a variable, so that a failed assertion names it. */
hidden byte G4_no_rollback = 1, G5_durable = 1, G6_linearizable = 1;
hidden byte G7_no_gap = 1, G7_no_repeat = 1;

/* A fault may break several properties. -DONLY=property asserts that one alone. */
#ifdef ONLY
#define check(property, condition) property = (condition); assert(ONLY)
#else
#define check(property, condition) property = (condition); assert(property)
#endif

/* -DTWIN=fault turns one fault on. */
#ifndef TWIN
#define TWIN 0
#endif
#define broken(fault) (TWIN == fault)

#define STORED_BEFORE_SYNC      14 /* PUB-15 */
#define DUPLICATE_BEFORE_SYNC   15 /* PUB-15 */
#define READ_BEFORE_SYNC        16 /* PUB-15 */
#define STALE_BEFORE_SYNC       17 /* G-6: a refusal rests on a write that may be lost */
#define TORN_WRITE              18 /* G-5: a deletion is synced without its replacement */
#define READ_BESIDE_WRITER      19 /* EVI-2: a use comes after the victim was chosen */
#define NO_EPOCHS               20 /* FEED-4: a cursor is a bare position */
#define EPOCH_AND_POSITION      21 /* FEED-4: a cursor lacks the end of the feed */
#define EPOCHS_NOT_KEPT         22 /* FEED-3 */
#define DUPLICATE_ENTERS_FEED   26 /* REP-5 */
#define CURSOR_BEFORE_SYNC      28 /* REP-6 */
#define CURSOR_PASSES_DEFERRED  29 /* REP-7 */
#define NEVER_READ_AGAIN        30 /* REP-7 */
#define CURSOR_CLAMPED          32 /* FEED-4: a cursor past its epoch moves to where that ended */
#define FAILED_JOURNAL_REUSED   33 /* G-5: a journal is written again after its sync failed */

/* Sets v to any of 0 to n-1, where n is at most 8. */
inline pick(v, n) {
	if
	:: v = 0
#define option(k) :: n > k -> v = k
	option(1) option(2) option(3) option(4) option(5) option(6) option(7)
	fi
}
