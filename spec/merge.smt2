; An author's merge (PUB-7 to PUB-11, and PUB-14) is idempotent and independent of
; order, for any cap, timestamps and digests. Any two sequences of the same records
; differ only by swaps of neighbours and by repeats, so they leave the same state.
; Labels and queries are as in directory.smt2.

(declare-datatype Fault ((none) (first-arrival-wins) (replace-for-older) (tie-is-counted)))
(declare-const fault Fault)

(declare-const cap Int)
(assert (>= cap 1))

; An author's records map each timestamp to a digest, or to 0 if there is none.
(declare-datatype Held ((holding (digests (Array Int Int)) (size Int))))
(declare-datatype Record ((record (stamp Int) (digest Int))))
(define-fun has ((h Held) (t Int)) Bool (distinct (select (digests h) t) 0))
(define-fun put ((h Held) (r Record)) (Array Int Int) (store (digests h) (stamp r) (digest r)))

(define-fun merge ((h Held) (oldest Int) (r Record)) Held
  (ite (has h (stamp r))
    (ite (and (< (digest r) (select (digests h) (stamp r))) (distinct fault first-arrival-wins))
      (holding (put h r) (size h))                                       ; PUB-8
      (holding (digests h) (+ (size h) (ite (= fault tie-is-counted) 1 0)))) ; PUB-7, PUB-9
  (ite (>= (size h) cap)
    (ite (or (> (stamp r) oldest) (= fault replace-for-older))
      (holding (store (put h r) oldest 0) (size h))                      ; PUB-10
      h)                                                                 ; PUB-11
  (holding (put h r) (+ (size h) 1)))))                                  ; PUB-14

; Any state within the cap, and any two records.
(declare-const before Held)
(declare-const x Record)
(declare-const y Record)
(assert (and (<= 0 (size before) cap) (> (digest x) 0) (> (digest y) 0)))

(declare-const oldest.before Int)
(declare-const oldest.x Int)
(declare-const oldest.y Int)
(define-fun after.x () Held (merge before oldest.before x))
(define-fun after.y () Held (merge before oldest.before y))

; If the author is at its cap, t is its oldest timestamp. Only the timestamps named
; here are compared with t. To assume so little makes the theorems stronger, and
; keeps the queries free of quantifiers, and so decidable.
(define-fun no-older ((h Held) (t Int) (u Int)) Bool (=> (has h u) (<= t u)))
(define-fun is-oldest ((h Held) (t Int)) Bool (=> (>= (size h) cap)
  (and (has h t) (no-older h t (stamp x)) (no-older h t (stamp y))
       (no-older h t oldest.before) (no-older h t oldest.x) (no-older h t oldest.y))))
(assert (and (is-oldest before oldest.before) (is-oldest after.x oldest.x) (is-oldest after.y oldest.y)))

(define-fun idempotent () Bool (= (merge after.x oldest.x x) after.x))
(define-fun commutative () Bool (= (merge after.x oldest.x y) (merge after.y oldest.y x)))

(echo "theorem idempotent")
(push) (assert (and (= fault none) (not idempotent))) (check-sat) (pop)
(echo "theorem commutative")
(push) (assert (and (= fault none) (not commutative))) (check-sat) (pop)

; The twins fail even from the empty state, so their counterexamples can be reached.
(assert (= before (holding ((as const (Array Int Int)) 0) 0)))
(echo "twin idempotent/tie-is-counted")
(push) (assert (and (= fault tie-is-counted) (not idempotent))) (check-sat) (pop)
(echo "twin commutative/first-arrival-wins")
(push) (assert (and (= fault first-arrival-wins) (not commutative))) (check-sat) (pop)
(echo "twin commutative/replace-for-older")
(push) (assert (and (= fault replace-for-older) (not commutative))) (check-sat) (pop)
