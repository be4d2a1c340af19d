/* Counts to TOP, and stays there. */
byte n;
bool small = true;

active proctype counter() {
	do
	:: d_step { n < TOP -> n++; printf("%d\n", n); small = n < 100; assert(small) }
	:: n == TOP -> skip
	od
}

ltl reaches_ten { <> (n == 10) }
ltl below_ten { [] (n < 10) }
