; Bit-vector problems that become large circuits, so that building terms and clauses takes the time.
(define-fun mix ((x (_ BitVec 48)) (y (_ BitVec 48))) (_ BitVec 48)
  (bvxor (bvmul x y) (bvlshr (bvadd x y) (_ bv7 48))))
(declare-const a (_ BitVec 48))
(declare-const b (_ BitVec 48))
(declare-const c (_ BitVec 48))
(assert (bvugt (mix (mix a b) c) (mix (mix b c) a)))
(check-sat)
