import Directory.Relay

/-! # Eviction (SPEC.md, section 4) -/

namespace Directory.Relay
variable (d : Relay)

/-- How many uses of other records have come since this one's last (EVI-2). -/
def idle (e : Entry) : Nat := d.uses.idxOf e.position

/-- EVI-1: the record with the lowest timestamp, and among several the earliest last use. -/
def victim (among : List Entry) : Option Entry :=
  (among.map (·.timestamp)).min?.bind fun lowest =>
    (among.filter (·.timestamp = lowest)).maxOn? d.idle

/-- EVI-3: the hidden record with the highest timestamp, and among several the latest last use. -/
def topHidden (among : List Entry) : Option Entry :=
  (among.map (·.timestamp)).max?.bind fun highest =>
    if d.ahead highest then (among.filter (·.timestamp = highest)).minOn? d.idle else none

/-- If these records fill a cap, the one that is first to give way. -/
def givesWay (among : List Entry) (cap : Nat) : Option Entry :=
  if among.length < cap then none else (d.topHidden among).or (d.victim among)

/-- RUN-3: the records that have to go, for these to be within a cap. -/
def excess (among : List Entry) (cap : Nat) : List Entry :=
  go (among.length - cap) among
where
  go : Nat → List Entry → List Entry
    | 0, _ => []
    | n + 1, among => (d.givesWay among cap).elim [] fun e => e :: go n (among.erase e)

end Directory.Relay
