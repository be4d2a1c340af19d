import Directory.Fleet

/-! # The terms in which the guarantees are stated -/

namespace Directory

namespace Relay

/-- Some history takes `d` to `later`, with the same settings and policy and a clock that does
not go back. Publishes, replicated records, reads, sweeps and restarts come in any order. -/
def Becomes (table : Table) (d later : Relay) : Prop :=
  ∃ history : List Event, (∀ event ∈ history, event.steady) ∧ d.run table history = later

/-- An empty relay, with any settings, policy and clock, becomes `d`. -/
def Reachable (table : Table) (d : Relay) : Prop :=
  ∃ settings policy now, settings.Valid ∧ (new settings policy now).Becomes table d

/-- Some `list`, subscription or `get` is given `e`. -/
def Serves (d : Relay) (e : Entry) : Prop :=
  (∃ since cursor limit, e ∈ (d.list since cursor limit).entries) ∨ ∃ author, e ∈ d.get author

/-- Neither cap is exceeded, even counting the expired records that are not yet deleted. Pinned
authors stand outside the directory's cap (POL-4). -/
def InCaps (d : Relay) : Prop :=
  (∀ author, d.held.countP (·.author = author) ≤ d.settings.maxEntriesPerAuthor) ∧
  d.held.countP (!d.pinned ·.author) ≤ d.settings.maxTotalEntries

end Relay

def Fleet.Event.steady : Fleet.Event → Bool
  | .at _ event => event.steady
  | _ => true

/-- Empty relays, with any equal settings and policy and with any clocks, become `f`. -/
def Fleet.Reachable (table : Table) (f : Fleet) : Prop :=
  ∃ settings policy clocks, settings.Valid ∧ ∃ history : List Fleet.Event,
    (∀ event ∈ history, event.steady) ∧ (new settings policy clocks).run table history = f

end Directory
