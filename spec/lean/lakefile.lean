import Lake
open Lake DSL

package signeddir where
  leanOptions := #[⟨`autoImplicit, false⟩, ⟨`warningAsError, true⟩]

lean_lib Directory where
  globs := #[.submodules `Directory]

lean_lib Guarantees where
  globs := #[.submodules `Guarantees]

lean_lib Proofs where
  globs := #[.submodules `Proofs]

@[default_target] lean_lib Theorems

@[default_target] lean_lib Examples where
  globs := #[.submodules `Examples]

lean_lib Adapter where
  -- The glue takes longer to optimise than to run.
  moreLeancArgs := #["-O0"]
  globs := #[.submodules `Adapter]

/-- Where libsodium keeps its `includedir` or `libdir`. -/
def sodium (folder : String) : JobM String :=
  captureProc { cmd := "pkg-config", args := #["--variable", folder, "libsodium"] }

target glue pkg : System.FilePath := do
  let source ← inputTextFile (pkg.dir / "Adapter" / "sodium.c")
  let includes := #["-I", (← getLeanIncludeDir).toString, "-idirafter", ← sodium "includedir"]
  buildLeanO (pkg.buildDir / "sodium.o") source includes #["-O2"]

target libsodium : System.FilePath := do
  inputBinFile ((← sodium "libdir") / "libsodium.a")

@[default_target] lean_exe adapter where
  root := `Adapter.Main
  moreLinkObjs := #[glue, libsodium]
  -- Lean's JSON reader brings in all of Lean, which is slow to link statically. `lake exe`
  -- finds the shared library.
  moreLinkArgs := #["-lleanshared"]
  moreLeancArgs := #["-O0"]
