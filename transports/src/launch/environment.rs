//! Reads from the environment whether a cluster's launcher started this process as one of several.
//!
//! A process that took itself to be alone would run the whole job by itself, and succeed. So whatever shows
//! that there are others either leads to a PMI or PMIx server or is refused. Launchers nest, as `mpiexec` does inside
//! an allocation of Slurm's, and the innermost one counts.

use super::JobError;

/// Slurm numbers a batch script's step and the shell of `salloc` from here up, and those of `srun` below.
const SLURM_SPECIAL_STEPS: u32 = 0xffff_fff0;

/// The variables that lead to a PMI-1 server.
pub(super) const PMI_SERVER_VARIABLES: [&str; 2] = ["PMI_FD", "PMI_PORT"];
/// Those that lead to a PMIx server, which sets one for each version of client that it can serve.
pub(super) const PMIX_SERVER_VARIABLES: [&str; 5] =
    ["PMIX_SERVER_URI2", "PMIX_SERVER_URI21", "PMIX_SERVER_URI3", "PMIX_SERVER_URI4", "PMIX_SERVER_URI41"];

/// How this process was started.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Startup {
    /// By no launcher, or as a launcher's only process.
    Alone,
    /// By a launcher that Rendez can talk to.
    Managed(ManagerServer),
    /// As one of several, by a launcher that Rendez cannot talk to.
    Unsupported {
        /// What to call it.
        launcher: &'static str,
    },
}

/// The server of a launcher's process manager.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum ManagerServer {
    Pmi(PmiServer),
    /// PMIx's library finds the server itself. The job's size may be 1, unless other variables give it.
    Pmix {
        rank: u32,
    },
}

/// How to reach a launcher's PMI-1 server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum PmiServer {
    /// On the socket that `PMI_FD` names.
    Inherited { rank: u32, size: u32 },
    /// At `PMI_PORT`, as under Hydra's `-pmi-port`. Only the server knows the job's size, which may be 1.
    Listening { address: String, id: u32 },
}

/// What can be seen of the process that Slurm started, from which this one descends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum SlurmTask {
    ThisProcess,
    WithTerminal,
    WithoutTerminal,
    Unknown,
}

impl Startup {
    /// How this process was started.
    pub fn find() -> Startup {
        let variable = |name: &str| std::env::var(name).ok();
        let task = || match variable("SLURM_TASK_PID").and_then(|pid| pid.parse::<u32>().ok()) {
            Some(pid) if pid == std::process::id() => SlurmTask::ThisProcess,
            Some(pid) => match std::fs::read_link(format!("/proc/{pid}/fd/0")) {
                Ok(input) if input.starts_with("/dev/pts") => SlurmTask::WithTerminal,
                Ok(_) => SlurmTask::WithoutTerminal,
                Err(_) => SlurmTask::Unknown,
            },
            None => SlurmTask::Unknown,
        };
        Startup::from_variables(variable, task())
    }

    fn from_variables(variable: impl Fn(&str) -> Option<String>, task: SlurmTask) -> Startup {
        let has = |name| variable(name).is_some();
        let number = |name| variable(name).and_then(|text| text.trim().parse::<u32>().ok());
        let pmi = |server| Startup::Managed(ManagerServer::Pmi(server));
        let pmix_rank = number("PMIX_RANK").filter(|_| PMIX_SERVER_VARIABLES.into_iter().any(has));
        let pmix_or_unsupported = |launcher| match pmix_rank {
            Some(rank) => Startup::Managed(ManagerServer::Pmix { rank }),
            None => Startup::Unsupported { launcher },
        };
        let unsupported_if = |several, launcher| match several {
            true => Startup::Unsupported { launcher },
            false => Startup::Alone,
        };
        // `srun --pty bash` gives its first task a terminal, and the variables of a job of many. A step that is
        // started from that shell inherits `SLURM_PTY_PORT`, but its tasks have no terminal.
        let in_slurm_shell = has("SLURM_PTY_PORT")
            && number("SLURM_PROCID").unwrap_or(0) == 0
            && task != SlurmTask::ThisProcess;
        let pmi_is_the_shells =
            in_slurm_shell && task != SlurmTask::WithoutTerminal && !has("MPI_LOCALNRANKS");

        if let Some((address, id)) = variable("PMI_PORT").zip(number("PMI_ID")) {
            return pmi(PmiServer::Listening { address, id });
        }
        let (rank, size) = (number("PMI_RANK"), number("PMI_SIZE"));
        if let (Some(rank), Some(size), true) = (rank, size, has("PMI_FD") && !pmi_is_the_shells) {
            return match size {
                2.. if rank < size => pmi(PmiServer::Inherited { rank, size }),
                _ => unsupported_if(rank > 0, "a launcher whose PMI_RANK is not below its PMI_SIZE"),
            };
        }
        if let Some(size) = number("OMPI_COMM_WORLD_SIZE") {
            return if size > 1 { pmix_or_unsupported("an Open MPI without PMIx") } else { Startup::Alone };
        }
        if let Some(size) = number("MV2_COMM_WORLD_SIZE") {
            return unsupported_if(size > 1, "MVAPICH's mpirun_rsh");
        }
        if in_slurm_shell {
            return Startup::Alone;
        }
        let in_step = number("SLURM_STEP_ID").is_some_and(|step| step < SLURM_SPECIAL_STEPS);
        let tasks = number("SLURM_STEP_NUM_TASKS").or(number("SLURM_NTASKS").filter(|_| in_step));
        if tasks > Some(1) || number("SLURM_PROCID") > Some(0) {
            return pmix_or_unsupported("srun without --mpi=pmix or --mpi=pmi2");
        }
        // PMIx's variables do not give the job's size, so only Slurm's can show that this process is alone.
        if number("PMIX_RANK").is_some_and(|rank| rank > 0 || tasks.is_none()) {
            return pmix_or_unsupported("a PMIx launcher that names no server");
        }
        unsupported_if(rank > Some(0) || size > Some(1), "a launcher that gives neither PMI_FD nor PMI_PORT")
    }

    /// The server, if there is one. It is an error if there are other processes and no way to reach them.
    pub fn server(self) -> Result<Option<ManagerServer>, JobError> {
        match self {
            Startup::Alone => Ok(None),
            Startup::Managed(server) => Ok(Some(server)),
            Startup::Unsupported { launcher } => Err(JobError::Environment(format!(
                "this process was started by {launcher}, and cannot reach the job's other processes without \
                 PMI-1 or PMIx: run `rendez run` by itself, or under a launcher that has either"
            ))),
        }
    }

    /// This process's rank among those that a launcher started, and their number, if there are several and the
    /// environment says.
    pub fn place(&self) -> Option<(u32, u32)> {
        let number = |name| std::env::var(name).ok()?.trim().parse::<u32>().ok();
        let names = [
            ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
            ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
            ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
            ("PMI_RANK", "PMI_SIZE"),
        ];
        let place = match *self {
            Startup::Alone | Startup::Managed(ManagerServer::Pmi(PmiServer::Listening { .. })) => None,
            Startup::Managed(ManagerServer::Pmi(PmiServer::Inherited { rank, size })) => Some((rank, size)),
            Startup::Managed(ManagerServer::Pmix { .. }) | Startup::Unsupported { .. } => {
                names.iter().find_map(|(rank, size)| number(rank).zip(number(size)))
            }
        };
        place.filter(|&(rank, size)| size > 1 && rank < size)
    }

    /// Whether a launcher started this process as one after its first.
    pub fn is_later_process(&self) -> bool {
        matches!(
            self,
            Startup::Managed(
                ManagerServer::Pmix { rank: 1.. }
                    | ManagerServer::Pmi(
                        PmiServer::Inherited { rank: 1.., .. } | PmiServer::Listening { id: 1.., .. }
                    )
            )
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHELL: &str =
        "SLURM_PTY_PORT=9 SLURM_PROCID=0 SLURM_STEP_ID=0 SLURM_NTASKS=4 SLURM_STEP_NUM_TASKS=4";
    const PMI: &str = "PMI_FD=9 PMI_RANK=0 PMI_SIZE=4";
    const PMIX: &str = "PMIX_RANK=0 PMIX_SERVER_URI4=server";

    fn origin(variables: &str, task: SlurmTask) -> Startup {
        let value =
            |name: &str| variables.split(' ').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        Startup::from_variables(|name| value(name).map(String::from), task)
    }

    #[test]
    fn a_process_among_others_is_never_alone() {
        for variables in [
            "OMPI_COMM_WORLD_SIZE=2 PMIX_RANK=0",
            "MV2_COMM_WORLD_SIZE=2",
            "PMIX_RANK=0",
            "PMIX_RANK=1 SLURM_STEP_NUM_TASKS=1",
            "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2",
            "SLURM_PROCID=0 SLURM_NTASKS=2 SLURM_STEP_ID=3",
            "SLURM_PROCID=1 SLURM_PTY_PORT=9",
            "PMI_RANK=0 PMI_SIZE=2",
            "PMI_RANK=1",
            "PMI_FD=9 PMI_RANK=2 PMI_SIZE=2",
            &format!("{SHELL} OMPI_COMM_WORLD_SIZE=2"),
        ] {
            assert!(origin(variables, SlurmTask::Unknown).server().is_err(), "{variables}");
        }
        assert!(origin(SHELL, SlurmTask::ThisProcess).server().is_err());
    }

    #[test]
    fn a_batch_script_an_interactive_shell_and_a_launch_of_one_are_alone() {
        for variables in [
            "",
            "SLURM_PROCID=0 SLURM_NTASKS=64",
            "SLURM_PROCID=0 SLURM_NTASKS=64 SLURM_STEP_ID=4294967290",
            "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0",
            "OMPI_COMM_WORLD_SIZE=1 PMIX_RANK=0 SLURM_STEP_NUM_TASKS=2",
            "PMI_FD=9 PMI_RANK=0 PMI_SIZE=1 SLURM_STEP_NUM_TASKS=2",
            SHELL,
            &format!("{SHELL} {PMI}"),
            &format!("{SHELL} {PMIX}"),
            &format!("OMPI_COMM_WORLD_SIZE=1 {PMIX}"),
        ] {
            assert_eq!(origin(variables, SlurmTask::WithTerminal), Startup::Alone, "{variables}");
        }
    }

    #[test]
    fn a_pmix_server_is_joined_whichever_launcher_has_it() {
        let joined = Startup::Managed(ManagerServer::Pmix { rank: 0 });
        let in_shell = format!("{SHELL} OMPI_COMM_WORLD_SIZE=2");
        for launcher in ["", "OMPI_COMM_WORLD_SIZE=2", "SLURM_STEP_NUM_TASKS=2", &in_shell] {
            assert_eq!(origin(&format!("{launcher} {PMIX}"), SlurmTask::WithTerminal), joined, "{launcher}");
        }
    }

    #[test]
    fn a_launcher_that_is_started_from_an_interactive_shell_is_joined() {
        let joined = Startup::Managed(ManagerServer::Pmi(PmiServer::Inherited { rank: 0, size: 4 }));
        assert_eq!(origin(&format!("{SHELL} {PMI} MPI_LOCALNRANKS=4"), SlurmTask::WithTerminal), joined);
        for task in [SlurmTask::ThisProcess, SlurmTask::WithoutTerminal] {
            assert_eq!(origin(&format!("{SHELL} {PMI}"), task), joined);
        }
    }
}
