import Lean
import Examples.Counterexamples
import Examples.Witnesses
import Theorems

/-! Prints what each public theorem rests on, and each definition that might run otherwise than it
reads. `lake env lean Audit.lean` runs this, and `spec/lean_test.go` judges the output. -/

open Lean in
run_cmd do
  let env ← getEnv
  for (module, data) in env.header.moduleNames.zip env.header.moduleData do
    unless module.getRoot ∈ [`Directory, `Guarantees, `Proofs, `Examples, `Theorems] do continue
    for info in data.constants do
      let name := info.name
      if name.isInternalDetail && !isPrivateName name then continue
      if info.isTheorem && [`Theorems, `Examples.Witness, `Examples.Counterexample].contains name.getPrefix then
        IO.println s!"theorem {name} {" ".intercalate ((← collectAxioms name).toList.map toString)}"
      if info.isUnsafe || info.isPartial || info.isAxiom || info matches .opaqueInfo _ || isExtern env name ||
          (Compiler.getImplementedBy? env name).isSome then
        IO.println s!"untrusted {name}"
