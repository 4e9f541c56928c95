//! Elections on a paused clock, against a simulated apiserver that stores one Lease.

use std::{future::pending, sync::Arc};

use http::{Method, Request, Response};
use kube::{client::Body, core::Status};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::*;

const SECOND: Duration = Duration::from_secs(1);

/// What lies between one candidate and the apiserver.
#[derive(Clone, Copy, Default)]
enum Link {
    #[default]
    Up,
    Slow(Duration),
    Down,
    Hung,
    LosesReplies,
}

#[derive(Default)]
struct State {
    lease: Option<Value>,
    version: u32,
    leaders: Vec<String>,
    most_leaders: usize,
    terms: usize,
}

#[derive(Clone, Default)]
struct World(Arc<Mutex<State>>);

struct Process {
    link: Arc<Mutex<Link>>,
    shutdown: CancellationToken,
    task: AbortOnDropHandle<Result<(), Error>>,
}

/// Exists for exactly as long as a leader's work does.
struct Term(World, String);

impl Drop for Term {
    fn drop(&mut self) {
        self.0.0.lock().leaders.retain(|leader| *leader != self.1);
    }
}

impl World {
    fn answer(&self, method: &Method, body: &[u8]) -> (u16, Value) {
        let mut state = self.0.lock();
        let refuse = |code, reason| (code, json!(Status::failure(reason, reason).with_code(code)));
        let mut sent: Value = serde_json::from_slice(body).unwrap_or_default();
        let version = |lease: &Value| lease["metadata"]["resourceVersion"].clone();
        match (method.as_str(), &state.lease) {
            ("GET" | "PUT", None) => refuse(404, "NotFound"),
            ("GET", Some(stored)) => (200, stored.clone()),
            ("POST", Some(_)) => refuse(409, "AlreadyExists"),
            ("PUT", Some(stored)) if version(stored) != version(&sent) => refuse(409, "Conflict"),
            _ => {
                state.version += 1;
                sent["metadata"]["resourceVersion"] = state.version.to_string().into();
                // The wall clock is not paused, and may not tick between two renewals.
                let renewed = jiff::Timestamp::from_second(state.version.into()).unwrap();
                sent["spec"]["renewTime"] = json!(MicroTime(renewed));
                state.lease = Some(sent.clone());
                (200, sent)
            }
        }
    }

    fn client(&self, link: Arc<Mutex<Link>>) -> Client {
        let world = self.clone();
        let service = tower::service_fn(move |request: Request<Body>| {
            let (world, link) = (world.clone(), *link.lock());
            async move {
                let delay = match link {
                    Link::Down => return Err("connection refused"),
                    Link::Hung => pending().await,
                    Link::Slow(delay) => delay,
                    Link::Up | Link::LosesReplies => Duration::from_millis(5),
                };
                let (head, body) = request.into_parts();
                sleep(delay).await;
                let (code, reply) =
                    world.answer(&head.method, &body.collect_bytes().await.unwrap());
                sleep(delay).await;
                if matches!(link, Link::LosesReplies) && head.method != Method::GET {
                    return Err("connection reset");
                }
                let reply = Body::from(reply.to_string().into_bytes());
                Ok(Response::builder().status(code).body(reply).unwrap())
            }
        });
        Client::new(service, "default")
    }

    /// Starts a process whose work takes 20 s to drain: longer than the Lease lasts.
    fn start(&self, name: &str) -> Process {
        let (link, shutdown) = (Arc::<Mutex<Link>>::default(), CancellationToken::new());
        let candidate =
            Candidate::new(self.client(link.clone()), "ns", "lock", name, LeaseTiming::USUAL);
        let (world, name, stop) = (self.clone(), name.to_owned(), shutdown.clone());
        let work = async move {
            let _term = world.begin_term(name);
            stop.cancelled().await;
            sleep(20 * SECOND).await;
            Ok(())
        };
        let task = tokio::spawn(async { candidate.campaign().await?.lead(work).await });
        Process { link, shutdown, task: AbortOnDropHandle::new(task) }
    }

    /// Starts "a" and then "b", which waits.
    async fn pair(&self) -> (Process, Process) {
        let a = self.start("a");
        sleep(SECOND).await;
        let b = self.start("b");
        sleep(60 * SECOND).await;
        assert_eq!(self.leaders(), ["a"]);
        (a, b)
    }

    fn begin_term(&self, name: String) -> Term {
        let mut state = self.0.lock();
        state.leaders.push(name.clone());
        state.most_leaders = state.most_leaders.max(state.leaders.len());
        state.terms += 1;
        Term(self.clone(), name)
    }

    fn leaders(&self) -> Vec<String> {
        let state = self.0.lock();
        assert!(state.most_leaders <= 1, "two candidates led at once");
        state.leaders.clone()
    }

    fn give_to(&self, holder: &str, seconds: u32) {
        let mut lease = self.0.lock().lease.clone().unwrap_or(json!({ "metadata": {} }));
        lease["spec"] = json!({ "holderIdentity": holder, "leaseDurationSeconds": seconds });
        let method = if self.0.lock().lease.is_some() { Method::PUT } else { Method::POST };
        assert_eq!(self.answer(&method, lease.to_string().as_bytes()).0, 200);
    }
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_is_cut_off_stops_before_another_starts() {
    for fault in [Link::Down, Link::Hung, Link::LosesReplies] {
        let world = World::default();
        let (a, _b) = world.pair().await;
        *a.link.lock() = fault;
        let error = timeout(10 * SECOND, a.task).await.unwrap().unwrap().unwrap_err();
        assert!(error.to_string().contains("ns/lock: it was not renewed within 10s"), "{error}");
        assert_eq!(world.leaders(), [""; 0]);
        sleep(25 * SECOND).await;
        assert_eq!(world.leaders(), ["b"]);
        assert_eq!(world.0.lock().lease.as_ref().unwrap()["spec"]["leaseTransitions"], 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_short_outage_costs_nothing() {
    for fault in [Link::Down, Link::Hung, Link::LosesReplies] {
        let world = World::default();
        let (a, _b) = world.pair().await;
        *a.link.lock() = fault;
        sleep(4 * SECOND).await;
        *a.link.lock() = Link::Up;
        sleep(60 * SECOND).await;
        assert_eq!(world.leaders(), ["a"]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_lease_is_kept_while_draining_and_then_handed_over() {
    let world = World::default();
    let (a, _b) = world.pair().await;
    a.shutdown.cancel();
    assert_eq!(a.task.await.unwrap(), Ok(()));
    sleep(5 * SECOND).await;
    assert_eq!(world.leaders(), ["b"]);
}

#[tokio::test(start_paused = true)]
async fn a_rival_is_waited_for_by_its_own_duration_and_not_by_its_timestamps() {
    let world = World::default();
    world.give_to("predecessor", 137);
    let _a = world.start("a");
    sleep(136 * SECOND).await;
    assert_eq!(world.leaders(), [""; 0]);
    sleep(6 * SECOND).await;
    assert_eq!(world.leaders(), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_finds_another_name_stops_at_once() {
    let world = World::default();
    let (a, _b) = world.pair().await;
    world.give_to("usurper", 15);
    let error = timeout(3 * SECOND, a.task).await.unwrap().unwrap().unwrap_err();
    assert_eq!(error.to_string(), "lost the Lease ns/lock: usurper holds it");
}

#[tokio::test(start_paused = true)]
async fn deleting_the_lease_does_not_make_a_second_leader() {
    let world = World::default();
    let (a, _b) = world.pair().await;
    *a.link.lock() = Link::Down;
    world.0.lock().lease = None;
    sleep(30 * SECOND).await;
    assert_eq!(world.leaders(), ["b"]);
}

#[tokio::test(start_paused = true)]
async fn no_sequence_of_faults_makes_two_leaders() {
    fastrand::seed(1);
    let world = World::default();
    let mut processes: Vec<_> = (0..3).map(|n| world.start(&format!("first-{n}"))).collect();
    for step in 0..1500 {
        let process = &mut processes[fastrand::usize(..3)];
        let slow = Link::Slow(Duration::from_millis(fastrand::u64(..4000)));
        let links = [Link::Up, Link::Up, slow, Link::Down, Link::Hung, Link::LosesReplies];
        match fastrand::choice(links) {
            _ if process.task.is_finished() => *process = world.start(&step.to_string()),
            Some(link) if fastrand::u8(..20) > 0 => *process.link.lock() = link,
            _ => process.shutdown.cancel(),
        }
        sleep(Duration::from_millis(fastrand::u64(..6000))).await;
    }
    let state = world.0.lock();
    assert_eq!(state.most_leaders, 1);
    assert!(state.terms > 30, "only {} terms were tried", state.terms);
}
