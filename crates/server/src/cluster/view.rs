//! Which brokers there are, and which of them serves each bundle that has been used.

use std::collections::BTreeMap;

use swarmlog_model::encoding::{Malformed, Reader, Writer, block};
use swarmlog_model::{BrokerId, BundleId, UnixMillis};

use crate::listener::{Door, Scheme, Site};

const VERSION: u8 = 1;
const FENCINGS_KEPT: usize = 16;
const DOORS: [Door; 5] = [Door::Pulsar, Door::Http, Door::Kafka, Door::OtlpGrpc, Door::OtlpHttp];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub run: u64,
    pub site: Site,
    /// It is given no more bundles.
    pub is_leaving: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tenure {
    /// It is no member only while there is none that could take the bundle.
    pub broker: BrokerId,
    /// Rises with each change of broker.
    pub epoch: u32,
}

/// A broker that still ran has had bundles taken from it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fencing {
    pub at: UnixMillis,
    pub broker: String,
    pub cause: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct View {
    pub revision: u64,
    last_broker: u32,
    pub members: BTreeMap<BrokerId, Member>,
    pub tenures: BTreeMap<BundleId, Tenure>,
    /// The latest, oldest first.
    pub fencings: Vec<Fencing>,
}

impl View {
    pub fn tenure(&self, bundle: BundleId) -> Option<Tenure> {
        self.tenures.get(&bundle).copied()
    }

    /// Those that take bundles, oldest first. The first balances the load.
    pub fn takers(&self) -> impl Iterator<Item = BrokerId> {
        self.members.iter().filter(|(_, member)| !member.is_leaving).map(|(id, _)| *id)
    }

    pub fn id_of_run(&self, run: u64) -> Option<BrokerId> {
        self.members.iter().find(|(_, member)| member.run == run).map(|(id, _)| *id)
    }

    /// A member at the same address has ended, since two cannot listen there.
    pub fn admit(&mut self, known_as: Option<BrokerId>, member: Member) {
        if self.id_of_run(member.run).is_none() {
            self.last_broker += u32::from(known_as.is_none());
            self.members.retain(|_, old| old.site.name() != member.site.name());
            self.members.insert(known_as.unwrap_or(BrokerId(self.last_broker)), member);
            self.dismiss(&[]);
        }
    }

    pub fn dismiss(&mut self, brokers: &[BrokerId]) {
        self.members.retain(|id, _| !brokers.contains(id));
        let orphans =
            self.tenures.iter().filter(|(_, one)| !self.members.contains_key(&one.broker));
        self.deal(Vec::from_iter(orphans.map(|(bundle, _)| *bundle)));
    }

    /// Leaves those alone that have a broker.
    pub fn place(&mut self, bundles: &[BundleId]) {
        let mut new = Vec::from_iter(
            bundles.iter().copied().filter(|bundle| !self.tenures.contains_key(bundle)),
        );
        new.sort_unstable();
        new.dedup();
        self.deal(new);
    }

    /// Gives each to the taker that has the fewest then.
    pub fn deal(&mut self, bundles: Vec<BundleId>) {
        let mut counts = BTreeMap::from_iter(self.takers().map(|id| (id, 0)));
        for tenure in self.tenures.values() {
            counts.entry(tenure.broker).and_modify(|count| *count += 1);
        }
        for bundle in bundles {
            let Some((broker, count)) = counts.iter_mut().min_by_key(|(_, count)| **count) else {
                return;
            };
            *count += 1;
            self.give(bundle, *broker);
        }
    }

    pub fn give(&mut self, bundle: BundleId, broker: BrokerId) {
        let epoch = self.tenure(bundle).map_or(0, |old| old.epoch + 1);
        self.tenures.insert(bundle, Tenure { broker, epoch });
    }

    pub fn note(&mut self, fencing: Fencing) {
        self.fencings.push(fencing);
        self.fencings.drain(..self.fencings.len().saturating_sub(FENCINGS_KEPT));
    }

    pub fn encode(&self) -> Vec<u8> {
        block(VERSION, |out| {
            out.put_number(self.revision);
            out.put_number(self.last_broker);
            out.put_count(self.members.len());
            for (id, Member { run, site, is_leaving }) in &self.members {
                [id.0.into(), *run, (*is_leaving).into()]
                    .into_iter()
                    .for_each(|number: u64| out.put_number(number));
                out.put_counted(site.host.as_bytes());
                out.put_count(site.ports.len());
                for (Scheme { door, has_tls }, port) in &site.ports {
                    [*door as u16, (*has_tls).into(), *port]
                        .into_iter()
                        .for_each(|number| out.put_number(number));
                }
            }
            out.put_count(self.tenures.len());
            for (bundle, Tenure { broker, epoch }) in &self.tenures {
                [bundle.0, broker.0, *epoch].into_iter().for_each(|number| out.put_number(number));
            }
            out.put_count(self.fencings.len());
            for Fencing { at, broker, cause } in &self.fencings {
                out.put_number(at.0);
                [broker, cause].into_iter().for_each(|text| out.put_counted(text.as_bytes()));
            }
        })
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let mut reader = Reader::of_block(bytes, VERSION)?;
        let (revision, last_broker) = (reader.number()?, reader.number()?);
        let members = reader.list(|reader| {
            let (id, run, is_leaving) =
                (BrokerId(reader.number()?), reader.number()?, reader.byte()? == 1);
            let host = reader.text()?.into();
            // A later version may have more doors.
            let ports = reader.list(|reader| {
                let (door, has_tls, port) =
                    (DOORS.get(reader.number::<usize>()?), reader.byte()? == 1, reader.number()?);
                Ok(door.map(|door| (Scheme { door: *door, has_tls }, port)))
            })?;
            Ok((
                id,
                Member {
                    run,
                    site: Site { host, ports: ports.into_iter().flatten().collect() },
                    is_leaving,
                },
            ))
        })?;
        let tenures = reader.list(|reader| {
            let bundle = BundleId(reader.number()?);
            Ok((bundle, Tenure { broker: BrokerId(reader.number()?), epoch: reader.number()? }))
        })?;
        let fencings = reader.list(|reader| {
            Ok(Fencing {
                at: UnixMillis(reader.number()?),
                broker: reader.text()?.into(),
                cause: reader.text()?.into(),
            })
        })?;
        let (members, tenures) = (members.into_iter().collect(), tenures.into_iter().collect());
        Ok(Self { revision, last_broker, members, tenures, fencings })
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    fn member(run: u64, port: u16) -> Member {
        let ports = DOORS.map(|door| (Scheme { door, has_tls: door == Door::Kafka }, port)).into();
        Member { run, site: Site { host: "::1".into(), ports }, is_leaving: false }
    }

    pub fn view_of(brokers: u16, bundles: u32) -> View {
        let mut view = View::default();
        (1..=brokers).for_each(|n| view.admit(None, member(n.into(), n)));
        view.place(&Vec::from_iter((1..=bundles).map(BundleId)));
        view
    }

    fn tenures(view: &View) -> Vec<(u32, u32)> {
        view.tenures.values().map(|tenure| (tenure.broker.0, tenure.epoch)).collect()
    }

    #[test]
    fn only_the_bundles_of_a_broker_that_has_gone_move() {
        let mut view = view_of(3, 4);
        assert_eq!(tenures(&view), [(1, 0), (2, 0), (3, 0), (1, 0)]);
        view.place(&[BundleId(2)]);
        view.dismiss(&[BrokerId(1)]);
        assert_eq!(tenures(&view), [(2, 1), (2, 0), (3, 0), (3, 1)]);
        view.admit(Some(BrokerId(1)), member(1, 1));
        assert_eq!(tenures(&view), [(2, 1), (2, 0), (3, 0), (3, 1)]);
        assert_eq!(view.takers().next(), Some(BrokerId(1)));
    }

    #[test]
    fn a_new_run_at_an_old_address_replaces_the_old_one() {
        let mut view = view_of(2, 2);
        view.admit(None, member(9, 1));
        view.admit(None, member(9, 1));
        assert_eq!(Vec::from_iter(view.takers()), [BrokerId(2), BrokerId(3)]);
        assert_eq!(tenures(&view), [(3, 1), (2, 0)]);
    }

    #[test]
    fn bundles_wait_for_the_first_broker_that_returns() {
        let mut view = view_of(1, 2);
        view.dismiss(&[BrokerId(1)]);
        view.admit(None, member(7, 7));
        assert_eq!(tenures(&view), [(2, 1), (2, 1)]);
    }

    #[test]
    fn it_reads_back_and_keeps_only_the_latest_fencings() {
        let mut view = view_of(3, 5);
        (0..20).for_each(|at| {
            view.note(Fencing { at: UnixMillis(at), broker: "b".into(), cause: "c".into() })
        });
        assert_eq!((view.fencings.len(), view.fencings[0].at), (FENCINGS_KEPT, UnixMillis(4)));
        assert_eq!(View::decode(&view.encode()).unwrap(), view);
    }

    #[test]
    fn a_view_of_version_1_opens() {
        let members =
            b"\x01\x02\x09\x00\x03::1\x05\0\0\x07\x01\0\x07\x02\x01\x07\x03\0\x07\x04\0\x07";
        let stored =
            [b"\x05\x02", &members[..], b"\x01\x03\x02\x04", b"\x01\x06\x01b\x01c"].concat();
        let expected = View {
            revision: 5,
            last_broker: 2,
            members: [(BrokerId(2), member(9, 7))].into(),
            tenures: [(BundleId(3), Tenure { broker: BrokerId(2), epoch: 4 })].into(),
            fencings: vec![Fencing { at: UnixMillis(6), broker: "b".into(), cause: "c".into() }],
        };
        assert_eq!(View::decode(&block(1, |out| out.extend(stored))), Ok(expected));
    }
}
