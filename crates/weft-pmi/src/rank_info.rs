use std::sync::Arc;

use crate::layout::Layout;

/// What any launcher tells a rank about itself.
#[derive(Debug)]
pub(crate) struct RankInfo {
    pub rank: u32,
    pub size: u32,
    pub appnum: Option<u32>,
    pub universe_size: Option<u32>,
    pub job_name: String,
    pub local_ranks: Option<u32>,
    pub layout: Option<Arc<Layout>>,
}
