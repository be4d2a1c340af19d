; Bounded (G-2) and No rollback (G-4) are inductive, for any caps, TTL, tolerance
; and timestamps, and any number of authors and records. Settings stay the same,
; and the clock does not go back. Rule ids are those of SPEC.md.
;
; After each label comes one query. A "theorem" asks for a counterexample, and is
; proved by unsat. A "twin" asks the same with one rule broken, and has to be sat.

(declare-datatype Fault ((none) (evict-for-older) (newest-is-victim) (replace-for-older)
  (author-cap-off-by-one) (total-cap-off-by-one) (late-expiry) (accept-ahead) (duplicate-is-added)))
(declare-const fault Fault)

(declare-sort Author 0)
(declare-sort Record 0)
(declare-fun author (Record) Author)
(declare-fun stamp (Record) Int)
(declare-fun digest (Record) Int)

(declare-const ttl Int)
(declare-const tolerance Int)
(declare-const per-author Int)
(declare-const total Int)
(assert (and (>= ttl 1) (>= tolerance 1) (>= per-author 1) (>= total 1)))

; The state: the clock, and the set of live records (TIME-1). A sweep changes
; neither, and nor does a restart (RUN-1), whose RUN-3 finds no excess to evict.
; Cardinality is not first-order, so size and owned count the set; the theorem
; counts-are-exact shows that a step keeps them true.
(declare-const now Int)
(declare-fun held (Record) Bool)
(declare-const size Int)
(declare-fun owned (Author) Int)

(define-fun expired ((t Int) (at Int)) Bool (> at (+ t ttl)))
(define-fun ahead ((t Int) (at Int)) Bool (>= t (+ at tolerance)))

; ---- A record arrives ----
; It is any record at all, so this covers the second step of PUB-19 whatever the
; first let through. Signatures and quotas only add refusals, which change nothing.
(declare-const new Record)
(declare-const replicated Bool)
(define-fun sibling ((r Record)) Bool (and (held r) (= (author r) (author new))))

; The records that the table names. The victim is any record with the lowest
; timestamp, so the proofs hold for every order of uses (EVI-1).
(declare-const tied Bool)
(declare-const tie Record)
(declare-const oldest Record)
(declare-const victim Record)
(assert (ite tied
  (and (sibling tie) (= (stamp tie) (stamp new)))
  (forall ((r Record)) (=> (sibling r) (distinct (stamp r) (stamp new))))))
(assert (=> (> (owned (author new)) 0)
  (and (sibling oldest) (forall ((r Record)) (=> (sibling r) (<= (stamp oldest) (stamp r)))))))
(assert (=> (> size 0) (and (held victim) (forall ((r Record)) (=> (held r)
  (ite (= fault newest-is-victim) (>= (stamp victim) (stamp r)) (<= (stamp victim) (stamp r))))))))

(define-fun author-full () Bool (>= (owned (author new)) (+ per-author (ite (= fault author-cap-off-by-one) 1 0))))
(define-fun full () Bool (>= size (+ total (ite (= fault total-cap-off-by-one) 1 0))))

; EVI-3 never applies, since no held record is ahead (the theorem visible-after-arrival).
(define-fun stored () Bool (and
  (not (expired (stamp new) now))                                         ; PUB-19, REP-3
  (or (not (ahead (stamp new) now)) (= fault accept-ahead))
  (ite tied (or (< (digest new) (digest tie)) (= fault duplicate-is-added)) ; PUB-7 to PUB-9
  (ite author-full (or (> (stamp new) (stamp oldest)) (= fault replace-for-older)) ; PUB-10, PUB-11
  (ite full (or (> (stamp new) (stamp victim))                            ; PUB-12, PUB-13
                (and (= (stamp new) (stamp victim)) (not replicated))     ; REP-4
                (= fault evict-for-older))
  true)))))                                                               ; PUB-14
(define-fun displaces () Bool (and stored (or tied author-full full)))
(define-fun displaced () Record (ite tied tie (ite author-full oldest victim)))

(define-fun count ((b Bool)) Int (ite b 1 0))
(define-fun held.arrival ((r Record)) Bool
  (or (and stored (= r new)) (and (held r) (not (and displaces (= r displaced))))))
(define-fun size.arrival () Int (- (+ size (count stored)) (count displaces)))
(define-fun owned.arrival ((a Author)) Int
  (- (+ (owned a) (count (and stored (= a (author new))))) (count (and displaces (= a (author displaced))))))

; ---- Time passes ----
; Counts only fall, and size falls only if some record expires.
(declare-const later Int)
(declare-const size.later Int)
(declare-fun owned.later (Author) Int)
(declare-const lapsed Record)
(define-fun held.later ((r Record)) Bool
  (and (held r) (not (expired (stamp r) (- later (count (= fault late-expiry)))))))
(assert (and (>= later now) (<= size.later size) (forall ((a Author)) (<= (owned.later a) (owned a)))))
(assert (=> (< size.later size) (and (held lapsed) (not (held.later lapsed)))))

; ---- The invariants ----
; Any author, and any timestamp of that author that has been served.
(declare-const who Author)
(declare-const served Int)

(define-fun in-time ((r Record) (at Int)) Bool (not (or (expired (stamp r) at) (ahead (stamp r) at))))
(define-fun visible () Bool (forall ((r Record)) (=> (held r) (in-time r now))))
(define-fun visible.arrival () Bool (forall ((r Record)) (=> (held.arrival r) (in-time r now))))
(define-fun visible.later () Bool (forall ((r Record)) (=> (held.later r) (in-time r later))))

(define-fun bounded () Bool (and (<= size total) (forall ((a Author)) (<= (owned a) per-author))))
(define-fun bounded.arrival () Bool (and (<= size.arrival total) (forall ((a Author)) (<= (owned.arrival a) per-author))))
(define-fun bounded.later () Bool (and (<= size.later total) (forall ((a Author)) (<= (owned.later a) per-author))))

(define-fun distinct-stamps () Bool (forall ((r Record) (s Record))
  (=> (and (held r) (held s) (= (author r) (author s)) (= (stamp r) (stamp s))) (= r s))))
(define-fun distinct-stamps.arrival () Bool (forall ((r Record) (s Record))
  (=> (and (held.arrival r) (held.arrival s) (= (author r) (author s)) (= (stamp r) (stamp s))) (= r s))))

; Something shuts out the author's older records: the clock, a record of its own,
; or a full directory with nothing older in it.
(define-fun as-new ((r Record)) Bool (and (= (author r) who) (>= (stamp r) served)))
(define-fun guarded () Bool (or (expired served now)
  (exists ((r Record)) (and (held r) (as-new r)))
  (and (= size total) (forall ((r Record)) (=> (held r) (>= (stamp r) served))))))
(define-fun guarded.arrival () Bool (or (expired served now)
  (exists ((r Record)) (and (held.arrival r) (as-new r)))
  (and (= size.arrival total) (forall ((r Record)) (=> (held.arrival r) (>= (stamp r) served))))))
(define-fun guarded.later () Bool (or (expired served later)
  (exists ((r Record)) (and (held.later r) (as-new r)))
  (and (= size.later total) (forall ((r Record)) (=> (held.later r) (>= (stamp r) served))))))

(define-fun invariant () Bool (and visible bounded distinct-stamps))

; ---- The claims ----
(declare-const shown Record)

(define-fun holds-when-empty () Bool
  (=> (and (= size 0) (forall ((a Author)) (= (owned a) 0)) (forall ((r Record)) (not (held r)))) invariant))
(define-fun counts-are-exact () Bool
  (=> invariant (and (=> stored (not (held new))) (=> displaces (held displaced)))))
(define-fun visible-after-arrival () Bool (=> invariant visible.arrival))
(define-fun visible-after-time () Bool (=> invariant visible.later))
(define-fun bounded-after-arrival () Bool (=> invariant (and bounded.arrival distinct-stamps.arrival)))
(define-fun bounded-after-time () Bool (=> invariant bounded.later))
(define-fun guarded-once-served () Bool
  (=> (and (held shown) (= (author shown) who) (= (stamp shown) served)) guarded))
(define-fun guarded-after-arrival () Bool (=> (and invariant guarded) guarded.arrival))
(define-fun guarded-after-time () Bool (=> (and invariant guarded) guarded.later))
; G-4: if shown is the author's newest record, it is no older than what was served.
(define-fun guarded-means-no-rollback () Bool
  (=> (and invariant guarded (held shown) (= (author shown) who)
           (forall ((r Record)) (=> (and (held r) (= (author r) who)) (<= (stamp r) (stamp shown)))))
      (>= (stamp shown) served)))

(echo "theorem holds-when-empty")
(push) (assert (and (= fault none) (not holds-when-empty))) (check-sat) (pop)
(echo "theorem counts-are-exact")
(push) (assert (and (= fault none) (not counts-are-exact))) (check-sat) (pop)
(echo "theorem visible-after-arrival")
(push) (assert (and (= fault none) (not visible-after-arrival))) (check-sat) (pop)
(echo "theorem visible-after-time")
(push) (assert (and (= fault none) (not visible-after-time))) (check-sat) (pop)
(echo "theorem bounded-after-arrival")
(push) (assert (and (= fault none) (not bounded-after-arrival))) (check-sat) (pop)
(echo "theorem bounded-after-time")
(push) (assert (and (= fault none) (not bounded-after-time))) (check-sat) (pop)
(echo "theorem guarded-once-served")
(push) (assert (and (= fault none) (not guarded-once-served))) (check-sat) (pop)
(echo "theorem guarded-after-arrival")
(push) (assert (and (= fault none) (not guarded-after-arrival))) (check-sat) (pop)
(echo "theorem guarded-after-time")
(push) (assert (and (= fault none) (not guarded-after-time))) (check-sat) (pop)
(echo "theorem guarded-means-no-rollback")
(push) (assert (and (= fault none) (not guarded-means-no-rollback))) (check-sat) (pop)

(echo "twin counts-are-exact/duplicate-is-added")
(push) (assert (and (= fault duplicate-is-added) (not counts-are-exact))) (check-sat) (pop)
(echo "twin visible-after-arrival/accept-ahead")
(push) (assert (and (= fault accept-ahead) (not visible-after-arrival))) (check-sat) (pop)
(echo "twin visible-after-time/late-expiry")
(push) (assert (and (= fault late-expiry) (not visible-after-time))) (check-sat) (pop)
(echo "twin bounded-after-arrival/author-cap-off-by-one")
(push) (assert (and (= fault author-cap-off-by-one) (not bounded-after-arrival))) (check-sat) (pop)
(echo "twin bounded-after-arrival/total-cap-off-by-one")
(push) (assert (and (= fault total-cap-off-by-one) (not bounded-after-arrival))) (check-sat) (pop)
(echo "twin guarded-after-arrival/evict-for-older")
(push) (assert (and (= fault evict-for-older) (not guarded-after-arrival))) (check-sat) (pop)
(echo "twin guarded-after-arrival/newest-is-victim")
(push) (assert (and (= fault newest-is-victim) (not guarded-after-arrival))) (check-sat) (pop)
(echo "twin guarded-after-arrival/replace-for-older")
(push) (assert (and (= fault replace-for-older) (not guarded-after-arrival))) (check-sat) (pop)
