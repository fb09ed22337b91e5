//! Building and running each contender.

use crate::rows::Row;
use crate::{Contender, Result, Sample};
use std::path::{Path, PathBuf, absolute};
use std::process::{Command, Stdio};
use std::time::Instant;
use tempfile::TempDir;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Library {
    Intel,
    OpenMpi,
    Mpich,
    Rendez,
}

impl Library {
    pub const PEERS: [Library; 3] = [Library::Intel, Library::OpenMpi, Library::Mpich];
    pub const ALL: [Library; 4] = [Library::Intel, Library::OpenMpi, Library::Mpich, Library::Rendez];

    pub fn name(self) -> &'static str {
        match self {
            Library::Intel => "Intel MPI",
            Library::OpenMpi => "Open MPI",
            Library::Mpich => "MPICH",
            Library::Rendez => "Rendez",
        }
    }
}

/// Where the peers are installed. `.ci/run` puts them in the default places.
#[derive(clap::Args)]
pub struct Installations {
    /// Intel MPI's prefix
    #[arg(long, value_name = "DIR", default_value = "target/intel")]
    intel: PathBuf,
    /// Open MPI's prefix
    #[arg(long, value_name = "DIR", default_value = "target/conda/openmpi")]
    open_mpi: PathBuf,
    /// MPICH's prefix
    #[arg(long, value_name = "DIR", default_value = "target/conda/mpich")]
    mpich: PathBuf,
}

/// One C program, compiled for each library.
pub struct Kit {
    folder: TempDir,
    installations: Installations,
    tcp: bool,
}

fn output(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command.stderr(Stdio::inherit()).output().map_err(|error| format!("{name}: {error}"))?;
    if !output.status.success() {
        return Err(format!("{name}: {}", output.status).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

impl Kit {
    pub fn build(installations: Installations, source: &str, tcp: bool) -> Result<Kit> {
        let kit = Kit { folder: tempfile::tempdir()?, installations, tcp };
        let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/peers");
        for library in Library::ALL {
            let mut compiler = kit.tool(library, "mpicc", "cc")?;
            output(compiler.arg("-O2").arg(sources.join(source)).arg("-o").arg(kit.path(library.name())))?;
        }
        output(Command::new("cc").arg("-O2").arg(sources.join("limit.c")).arg("-o").arg(kit.path("limit")))?;
        Ok(kit)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// One of a peer's programs, or the subcommand of Rendez that does the same.
    fn tool(&self, library: Library, program: &str, subcommand: &str) -> Result<Command> {
        let prefix = absolute(match library {
            Library::Intel => &self.installations.intel,
            Library::OpenMpi => &self.installations.open_mpi,
            Library::Mpich => &self.installations.mpich,
            Library::Rendez => {
                let mut command = Command::new(env!("CARGO_BIN_EXE_rendez"));
                command.arg(subcommand);
                return Ok(command);
            }
        })?;
        let mut command = Command::new(prefix.join("bin").join(program));
        command.env("LD_LIBRARY_PATH", prefix.join("lib")).env("I_MPI_ROOT", &prefix);
        command.envs([("OMPI_CC", "gcc"), ("MPICH_CC", "gcc")]);
        Ok(command)
    }

    /// Starts the program on so many ranks, each bound to a processor if there are enough.
    fn job(&self, library: Library, ranks: u32) -> Result<Command> {
        let link = match (library, self.tcp) {
            (Library::Intel, false) => "-genv I_MPI_FABRICS shm",
            (Library::Intel, true) => {
                // Its collectives would otherwise use shared memory all the same.
                "-genv I_MPI_FABRICS ofi -genv FI_PROVIDER tcp -genv FI_TCP_IFACE lo -genv I_MPI_COLL_INTRANODE pt2pt"
            }
            (Library::OpenMpi, false) => "--mca btl self,sm",
            (Library::OpenMpi, true) => "--mca btl self,tcp --mca btl_tcp_if_include lo",
            (Library::Mpich, false) => "-genv UCX_TLS self,sm",
            (Library::Mpich, true) => {
                "-genv MPIR_CVAR_NOLOCAL 1 -genv UCX_TLS self,tcp -genv UCX_NET_DEVICES lo"
            }
            (Library::Rendez, false) => "--transport shm",
            (Library::Rendez, true) => "--transport tcp",
        };
        let placement = match library {
            Library::OpenMpi if ranks > 2 => "--allow-run-as-root --mca pml ob1 --oversubscribe",
            Library::OpenMpi => "--allow-run-as-root --mca pml ob1 --bind-to core",
            Library::Mpich => "-bind-to core",
            Library::Intel | Library::Rendez => "",
        };
        let mut command = self.tool(library, "mpiexec", "run")?;
        command.args(link.split(' ')).args(placement.split_whitespace()).args(["-n", &ranks.to_string()]);
        command.args((library == Library::Rendez).then_some("--")).arg(self.path(library.name()));
        Ok(command)
    }

    /// A table of the median time that each launcher takes over the program, as they take turns.
    pub fn starts(&self, rounds: usize) -> Result<String> {
        let mut times = Library::ALL.map(|_| Vec::new());
        for _ in 0..rounds.max(1) {
            for (library, times) in Library::ALL.into_iter().zip(&mut times) {
                let start = Instant::now();
                output(&mut self.job(library, 4)?)?;
                times.push(start.elapsed());
            }
        }
        let mut table = String::from("| library | median |\n|---|--:|\n");
        for (library, mut times) in Library::ALL.into_iter().zip(times) {
            times.sort();
            table += &format!("| {} | {:.1?} |\n", library.name(), times[times.len() / 2]);
        }
        Ok(table)
    }

    pub fn time_library(&self, library: Library, rows: &[Row], samples: u32) -> Result<Vec<Sample>> {
        let task = |(index, row): (usize, &Row)| Task {
            contender: Contender::Library(library),
            row: index,
            argument: row.argument(row.pattern.name),
        };
        self.time(self.job(library, 2)?, rows.iter().enumerate().map(task).collect(), samples)
    }

    pub fn time_limits(&self, rows: &[Row]) -> Result<Vec<Sample>> {
        let mut tasks = Vec::new();
        for (index, row) in rows.iter().enumerate() {
            let task =
                |&way| Task { contender: Contender::Limit(way), row: index, argument: row.argument(way) };
            tasks.extend(row.ways().iter().map(task));
        }
        self.time(Command::new(self.path("limit")), tasks, 1)
    }

    fn time(&self, mut command: Command, tasks: Vec<Task>, samples: u32) -> Result<Vec<Sample>> {
        std::fs::write(self.path("floor"), [0; 256])?;
        command
            .arg(self.path("floor"))
            .arg(samples.to_string())
            .args(tasks.iter().map(|task| &task.argument));
        let parse = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
            [task, ns, before, after] => {
                let Task { contender, row, .. } = tasks[task.parse::<usize>()?];
                Ok(Sample { contender, row, ns: ns.parse()?, floors_ns: [before.parse()?, after.parse()?] })
            }
            _ => Err(format!("a contender printed `{line}`").into()),
        };
        output(&mut command)?.lines().map(parse).collect()
    }
}

/// One argument of a timing program, and what its samples are of.
struct Task {
    contender: Contender,
    row: usize,
    argument: String,
}
