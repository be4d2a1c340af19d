import Directory.Relay

/-! # The operator's policy and the reserve rule (SPEC.md, section 15) -/

namespace Directory.Relay
variable (d : Relay)

/-- POL-2, for an author. -/
def blocksAuthor (author : Author) : Bool :=
  author ∈ d.policy.blockedAuthors || d.policy.allowedAuthors.any (author ∉ ·)

/-- POL-2, for a source. A replicated record has none. -/
def blocksSource (route : Route) : Bool :=
  (route.source.bind (·.address)).any fun address =>
    d.policy.blockedSources.any (·.contains address)

/-- POL-6: a place outlasts its record by the tolerance. -/
def lasts (timestamp : Nat) : Bool :=
  d.now ≤ timestamp + d.settings.ttlSeconds + d.settings.tolerance

/-- The places that have outlasted their records. -/
def inGrace : List Entry :=
  (d.swept ++ d.held.filter (d.expired ·.timestamp)).filter (d.lasts ·.timestamp)

/-- The places that the reserve rule counts. -/
def places : List Entry := (d.live ++ d.inGrace).filter (!d.pinned ·.author)

/-- The number of places that are charged to one of these networks. -/
def chargedTo (networks : List Network) : Nat := d.places.countP (·.charge.any (· ∈ networks))

/-- The places under the cap that are not reserved. -/
def openPlaces : Nat := d.settings.maxTotalEntries - d.policy.reservedEntries

/-- POL-7: a record that replaces none takes over its author's oldest place in grace. -/
def takesOver (author : Author) : Option Entry :=
  let own := d.inGrace.filter (·.author = author)
  (own.map (·.timestamp)).min?.bind fun oldest =>
    (own.filter (·.timestamp = oldest)).minOn? (·.position)

/-- POL-7: the charge that comes with that place. -/
def inherited (author : Author) : Option Network := (d.takesOver author).bind (·.charge)

/-- POL-7: the charge that is made for a record that inherits none. -/
def newCharge (route : Route) (author : Author) : Option Network :=
  if (d.inherited author).isSome || d.pinned author then none else route.network

/-- POL-8. -/
def overShare (route : Route) (author : Author) : Bool :=
  (d.newCharge route author).any fun network =>
    d.policy.reservedEntries > 0 ∧ d.places.length ≥ d.openPlaces ∧
      d.chargedTo [network] ≥ d.policy.networkShare

end Directory.Relay
