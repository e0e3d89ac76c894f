//! A session, with what it has to say to Python.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::physical_plan::ExecutionPlan;
use datafusion_fu_session::{Observer, Progress, Secrets, Session, SessionOptions, Stacks};
use parking_lot::Mutex;

use crate::error::Result;

#[derive(Debug)]
pub struct Engine {
    pub session: Session,
    pub threads: usize,
    pub stacks: Stacks,
    pub secrets: Arc<Secrets>,
    pub news: Arc<News>,
    /// Other sessions whose results were used here, by id. Their paths are read through them.
    lenders: Mutex<HashMap<String, Session>>,
}

#[derive(Debug, Default)]
pub struct News {
    /// Those that are yet to be given.
    pub warnings: Mutex<Vec<String>>,
    pub progress: Mutex<Progress>,
}

impl Observer for News {
    fn warn(&self, message: String) {
        let mut warnings = self.warnings.lock();
        if !warnings.contains(&message) {
            warnings.push(message);
        }
    }

    fn started(&self, plan: &Arc<dyn ExecutionPlan>) {
        // Dropping a plan may need the GIL, for which no thread may wait under this lock.
        let _earlier = self.progress.lock().plan.replace(Arc::clone(plan));
    }

    fn progress(&self, note: String) {
        self.progress.lock().note = Some(note);
    }
}

impl Engine {
    pub fn new(options: SessionOptions) -> Result<Self> {
        let news = Arc::<News>::default();
        let session = Session::new(&SessionOptions { observer: news.clone(), ..options.clone() })?;
        let SessionOptions { threads, secrets, .. } = options;
        let (stacks, lenders) = (Stacks::for_threads(threads), Mutex::default());
        Ok(Self { session, threads, stacks, secrets, news, lenders })
    }

    pub fn borrow_from(&self, other: &Self) {
        if !std::ptr::eq(self, other) {
            let mut sessions = other.lenders.lock().clone();
            sessions.insert(other.session.context().session_id(), other.session.clone());
            self.lenders.lock().extend(sessions);
        }
    }

    /// Dropping a plan recurses as deep as making it did, for which a Python thread has no room.
    pub fn discard<T>(&self, plans: T) {
        stacker::grow(self.stacks.worker, || drop(plans));
    }
}
