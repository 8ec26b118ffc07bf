use std::sync::Arc;

use arc_swap::ArcSwap;

use crate::config::LiveConfig;
use crate::net::Authorizer;
use crate::routes::{Drains, Leases};
use crate::server::budgets::Budgets;
use crate::server::client_report::ClientReportCollector;
use crate::server::group_problems::GroupProblems;
use crate::server::journal::Journal;
use crate::server::lifecycle::Lifecycle;
use crate::server::lookup::LookupTables;
use crate::server::metrics::Metrics;
use crate::server::tasks::job::TaskSenders;
use crate::wire::state::DrainChanges;

/// The parts of the server that HTTP reports on.
pub struct HttpContext {
    pub config: Arc<LiveConfig>,
    pub lifecycle: Arc<Lifecycle>,
    pub tables: LookupTables,
    pub leases: Arc<Leases>,
    pub name_servers: Arc<ArcSwap<String>>,
    pub clients: ClientReportCollector,
    pub authorizer: Arc<Authorizer>,
    pub drains: Drains,
    pub drain_changes: Arc<ArcSwap<DrainChanges>>,
    pub problems: Arc<GroupProblems>,
    pub tasks: TaskSenders,
    pub budgets: Budgets,
    pub metrics: Arc<Metrics>,
    pub journal: Arc<Journal>,
    #[cfg(feature = "controller")]
    pub controller: Option<Arc<crate::controller::Monitor>>,
}
