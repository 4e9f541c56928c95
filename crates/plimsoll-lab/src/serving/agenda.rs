//! Work that a simulated cloud does later.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

type Job<C> = Box<dyn FnOnce(&mut C) + Send>;

pub(crate) struct Agenda<C> {
    /// By due time, then by order of arrival.
    jobs: BTreeMap<(Instant, u64), Job<C>>,
    added: u64,
    /// The moment being simulated, which lags while jobs catch up.
    clock: Instant,
}

impl<C> Agenda<C> {
    pub(crate) fn new() -> Self {
        Self { jobs: BTreeMap::new(), added: 0, clock: Instant::now() }
    }
}

pub(crate) trait Simulated: Sized {
    fn agenda(&mut self) -> &mut Agenda<Self>;

    fn after(&mut self, delay: Duration, job: impl FnOnce(&mut Self) + Send + 'static) {
        let agenda = self.agenda();
        agenda.added += 1;
        // A delay beyond the clock's range means never.
        if let Some(due) = agenda.clock.checked_add(delay) {
            agenda.jobs.insert((due, agenda.added), Box::new(job));
        }
    }

    /// Does the work that has fallen due. Nobody can tell that it waited for the next look.
    fn catch_up(&mut self) {
        let now = Instant::now();
        while let Some(entry) = self.agenda().jobs.first_entry().filter(|it| it.key().0 <= now) {
            let ((due, _), job) = entry.remove_entry();
            self.agenda().clock = due;
            job(self);
        }
        self.agenda().clock = now;
    }
}
