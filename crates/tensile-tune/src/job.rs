//! What is to be measured.

use serde::{Deserialize, Serialize};
use tensile_config::benchmark::{Case, Method, Naming};
use tensile_core::{Accumulation, CostModel, Multiply, Persistence, Solution};

/// A solution that the generator accepts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    /// Its kernel's name. Candidates that differ only in their launch share one.
    pub kernel: String,
    /// The solution.
    pub solution: Solution,
    /// Its model from an earlier tuning, which says where to try it first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<CostModel>,
}

impl Candidate {
    /// The kernel and its launch. Candidates of one name run alike, so they are measured once.
    pub fn name(&self) -> String {
        let Solution { split, mapping, persistence, tuning, .. } = self.solution;
        let fill = if tuning.fill { "fill" } else { "" };
        let split = split.map(|split| format!("_GSU{}{fill}", split.count)).unwrap_or_default();
        let persistence = match persistence {
            Persistence::Off => String::new(),
            Persistence::PerUnit(groups) => format!("_PK{groups}"),
            Persistence::Auto => "_PKauto".into(),
        };
        format!("{}{split}{persistence}_WGM{}", self.kernel, mapping.unsigned_abs().max(2))
    }

    /// Its choices as numbers, for the search's model and the columns of the CSV.
    pub fn knobs(&self) -> [(&'static str, u32); 20] {
        let Solution { structure, tuning, split, persistence, mapping, .. } = self.solution;
        let (instruction, grid) = match structure.multiply {
            Multiply::Fma { threads } => (0, threads),
            Multiply::Matrix { shape, waves, .. } => (shape.m, waves),
        };
        let cluster = tuning.cluster.unwrap_or([1; 3]);
        let persistent = match persistence {
            Persistence::Off => 0,
            Persistence::PerUnit(groups) => groups,
            Persistence::Auto => 1,
        };
        [
            ("tile_m", structure.tile[0]),
            ("tile_n", structure.tile[1]),
            ("depth", structure.depth),
            ("instruction_m", instruction),
            ("grid_m", grid[0]),
            ("grid_n", grid[1]),
            ("local_split", structure.local_split),
            ("stages", tuning.stages.unwrap_or(0)),
            ("occupancy", tuning.occupancy.unwrap_or(0)),
            ("load_a", tuning.load_width[0].unwrap_or(0)),
            ("load_b", tuning.load_width[1].unwrap_or(0)),
            ("cluster_m", cluster[0]),
            ("cluster_n", cluster[1]),
            ("cluster_k", cluster[2]),
            ("slices", split.map_or(1, |split| split.count)),
            ("fill", tuning.fill.into()),
            ("atomic", split.is_some_and(|split| split.accumulation != Accumulation::BufferPerSlice).into()),
            ("persistent", persistent),
            ("stream_k", tuning.stream_k.into()),
            ("mapping", mapping.unsigned_abs()),
        ]
    }
}

/// Candidates of one problem type that compete on the same cases.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// The problem type's name and a number, which also names the CSV.
    pub name: String,
    /// How its logic file names the device.
    pub naming: Naming,
    /// How candidates are checked and timed.
    pub method: Method,
    /// In a fixed order, which breaks ties.
    pub candidates: Vec<Candidate>,
    /// The problems.
    pub cases: Vec<Case>,
}

impl Job {
    /// The name of its CSV, which stays a plain name whatever a journal says.
    pub fn file_name(&self) -> String {
        self.name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '+', "_") + ".csv"
    }

    /// Identifies all that a time depends on, apart from the candidate and the device.
    pub fn case_id(&self, case: usize) -> Id {
        Id::of(&(self.cases[case].problem, self.method))
    }
}

/// A hash of a value's content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Id(u64);

impl Id {
    /// The same on every machine.
    pub fn of(value: &impl Serialize) -> Self {
        let hash = blake3::hash(&serde_json::to_vec(value).expect("plain data is valid JSON"));
        // 53 bits survive any JSON reader.
        Self(u64::from_le_bytes(std::array::from_fn(|byte| hash.as_bytes()[byte])) >> 11)
    }
}
