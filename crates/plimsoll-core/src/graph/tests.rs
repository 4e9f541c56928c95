use std::collections::BTreeSet;
use std::sync::Mutex;

use futures::FutureExt;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const PART: Part = Part::new("things").with_condition("ThingsReady");

#[derive(Default)]
struct Shelf {
    things: Mutex<BTreeSet<usize>>,
    writes: Mutex<Vec<Write>>,
    reads: Mutex<usize>,
    refuses: Option<usize>,
    forgets: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Write {
    Make(usize),
    Remove(usize),
}

impl Cloud for Shelf {
    type Reader = Self;
    type Request = Write;

    fn reader(&self) -> &Self {
        self
    }

    async fn send(&self, write: &Write) -> Result<(), Failure> {
        self.writes.lock().unwrap().push(*write);
        let mut things = self.things.lock().unwrap();
        match *write {
            Write::Make(id) | Write::Remove(id) if self.refuses == Some(id) => {
                return Err(Failure::transient("Busy", "busy"));
            }
            _ if self.forgets => false,
            Write::Make(id) => things.insert(id),
            Write::Remove(id) => things.remove(&id),
        };
        Ok(())
    }
}

struct Thing(usize);

impl Resource<Shelf> for Thing {
    type Found = ();

    async fn observe(&self, shelf: &Shelf) -> Result<Option<()>, Failure> {
        *shelf.reads.lock().unwrap() += 1;
        Ok(shelf.things.lock().unwrap().contains(&self.0).then_some(()))
    }

    fn converge(&self, found: Option<&()>) -> Result<Move<Write>, Failure> {
        Ok(found.map_or(Move::Send(Write::Make(self.0)), |()| Move::Settled))
    }

    fn remove(&self, (): &()) -> Move<Write> {
        Move::Send(Write::Remove(self.0))
    }
}

fn run(shelf: &Shelf, intent: Intent, nodes: &[(Want, Vec<usize>)]) -> Pass {
    let (mut graph, mut ids) = (Graph::default(), Vec::<NodeId>::new());
    for (index, (want, parents)) in nodes.iter().enumerate() {
        let parents: Vec<_> = parents.iter().map(|parent| ids[*parent]).collect();
        ids.push(graph.add(PART, *want, &parents, Thing(index)).id());
    }
    let mut pass = Pass::new(intent, 1, false);
    graph.run(shelf, &mut pass).now_or_never().unwrap();
    pass
}

fn any_graph() -> impl Strategy<Value = Vec<(Want, Vec<usize>)>> {
    prop::collection::vec(any::<u8>(), 1..8).prop_map(|masks| {
        let parents =
            |index: usize, mask: u8| (0..index).filter(|it| mask >> it & 1 == 1).collect();
        masks
            .iter()
            .enumerate()
            .map(|(index, mask)| (Want::Present, parents(index, *mask)))
            .collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn parents_are_made_first_and_removed_last(nodes in any_graph()) {
        let shelf = Shelf::default();
        for intent in [Intent::Apply, Intent::Apply, Intent::Delete] {
            prop_assert!(run(&shelf, intent, &nodes).is_done());
        }
        let writes = shelf.writes.lock().unwrap();
        prop_assert_eq!(writes.len(), 2 * nodes.len());
        let at = |write| writes.iter().position(|it| *it == write).unwrap();
        for (child, (_, parents)) in nodes.iter().enumerate() {
            for &parent in parents {
                prop_assert!(at(Write::Make(parent)) < at(Write::Make(child)));
                prop_assert!(at(Write::Remove(child)) < at(Write::Remove(parent)));
            }
        }
    }
}

#[test]
fn a_failure_blocks_its_children_and_nothing_else() {
    let shelf = Shelf { refuses: Some(0), ..Shelf::default() };
    let nodes = [(Want::Present, vec![]), (Want::Present, vec![0]), (Want::Present, vec![])];
    let pass = run(&shelf, Intent::Apply, &nodes);
    let failure = Failure::transient("Busy", "busy").with_impact(Impact::Broken);
    let outcomes: Vec<_> = pass.steps().iter().map(|step| step.1.clone()).collect();
    assert_eq!(outcomes, [failure.into(), Outcome::Blocked, Outcome::Done]);
}

#[test]
fn an_unwanted_parent_goes_after_its_wanted_child_and_has_no_condition() {
    let shelf = Shelf { things: Mutex::new([0].into()), ..Shelf::default() };
    let pass = run(&shelf, Intent::Apply, &[(Want::Absent, vec![]), (Want::Present, vec![0])]);
    assert_eq!(*shelf.writes.lock().unwrap(), [Write::Make(1), Write::Remove(0)]);
    assert_eq!(pass.steps()[0], (PART.without_condition(), Outcome::Done));
}

#[test]
fn what_is_borrowed_is_never_written_and_not_needed_for_deletion() {
    let (shelf, nodes) = (Shelf::default(), [(Want::Borrowed, vec![])]);
    assert!(run(&shelf, Intent::Delete, &nodes).is_done());
    assert_eq!(*shelf.reads.lock().unwrap(), 0);
    assert!(!run(&shelf, Intent::Apply, &nodes).is_done());
    assert_eq!(*shelf.writes.lock().unwrap(), []);
}

#[test]
fn a_write_that_has_no_effect_is_not_repeated_within_a_pass() {
    let shelf = Shelf { forgets: true, ..Shelf::default() };
    assert!(!run(&shelf, Intent::Apply, &[(Want::Present, vec![])]).is_done());
    assert_eq!(*shelf.writes.lock().unwrap(), [Write::Make(0)]);
}
