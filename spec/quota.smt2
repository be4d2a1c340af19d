; The quota of Bounded (G-2) is inductive, for any rate and any number of attempts:
; no 60 seconds hold more than `rate` attempts of a tracked source (RATE-1) since
; the relay started (RUN-2). Labels and queries are as in directory.smt2.

(declare-datatype Fault ((none) (short-minute) (quota-off-by-one)))
(declare-const fault Fault)

(declare-const rate Int)
(assert (>= rate 1))

; The source has made attempts 0 to made-1. Attempt number `made` is due now.
(declare-fun time (Int) Int)
(declare-const made Int)
(define-fun now () Int (time made))
(assert (>= made 0))
(assert (forall ((i Int) (j Int)) (=> (<= 0 i j made) (<= (time i) (time j)))))

; The attempts that still count are those from `first` on.
(declare-const first Int)
(define-fun counts ((i Int)) Bool (< now (+ (time i) (ite (= fault short-minute) 59 60))))
(assert (and (<= 0 first made) (or (= first 0) (not (counts (- first 1)))) (or (= first made) (counts first))))
(define-fun allowed () Bool (< (- made first) (+ rate (ite (= fault quota-off-by-one) 1 0))))

; Among the first n attempts, any rate+1 of them span a minute or more.
(define-fun within-quota ((n Int)) Bool (forall ((i Int) (j Int))
  (=> (and (<= 0 i) (<= (+ i rate) j) (< j n)) (>= (time j) (+ (time i) 60)))))

(define-fun quota-at-start () Bool (within-quota 0))
(define-fun quota-after-attempt () Bool (=> (and (within-quota made) allowed) (within-quota (+ made 1))))

(echo "theorem quota-at-start")
(push) (assert (and (= fault none) (not quota-at-start))) (check-sat) (pop)
(echo "theorem quota-after-attempt")
(push) (assert (and (= fault none) (not quota-after-attempt))) (check-sat) (pop)

(echo "twin quota-after-attempt/short-minute")
(push) (assert (and (= fault short-minute) (not quota-after-attempt))) (check-sat) (pop)
(echo "twin quota-after-attempt/quota-off-by-one")
(push) (assert (and (= fault quota-off-by-one) (not quota-after-attempt))) (check-sat) (pop)
