//! Reads the command line of MPICH's and of Open MPI's launcher.

use rendez::InputError;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// What a launcher is asked to do.
#[derive(Debug, PartialEq, Eq)]
pub enum Request {
    Launch(Launch),
    Version,
    Help,
}

/// A job, as its command line describes it.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Launch {
    /// The parts of the line between colons, in the order of their ranks. There is at least one.
    pub applications: Vec<Application>,
    /// The variables for every rank.
    pub variables: Vec<Variable>,
    /// The seconds after which the job is ended.
    pub timeout: Option<u32>,
    /// Whether it names hosts that may be other than this one.
    pub names_other_hosts: bool,
}

/// Consecutive ranks that run the same command.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Application {
    pub ranks: u32,
    /// The program and its arguments.
    pub command: Vec<OsString>,
    pub variables: Vec<Variable>,
    pub directory: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    pub name: OsString,
    pub value: OsString,
}

#[derive(Clone, Copy)]
enum Flag {
    Ranks,
    RanksPerHost,
    Hosts,
    HostFile,
    /// It places ranks in a way from which another launcher may work out their number.
    Placement,
    Directory,
    /// MPICH's `NAME VALUE`, for one application.
    Variable,
    /// The same for all of them.
    GlobalVariable,
    /// Open MPI's `NAME[=VALUE]`, which in the first application is for all of them.
    Export,
    Timeout,
    Version,
    Help,
    /// It places ranks, tunes another MPI or labels output, and is followed by so many values.
    Ignored {
        values: usize,
    },
}

/// The flags, each without its one or two dashes.
const FLAGS: [(Flag, &str); 15] = [
    (Flag::Ranks, "n np c"),
    (Flag::RanksPerHost, "ppn perhost N npernode"),
    (Flag::Hosts, "host hosts hostlist H"),
    (Flag::HostFile, "f hostfile machinefile default-hostfile"),
    (Flag::Placement, "map-by npersocket rankfile rf"),
    (Flag::Directory, "wdir wd gwdir"),
    (Flag::Variable, "env"),
    (Flag::GlobalVariable, "genv"),
    (Flag::Export, "x"),
    (Flag::Timeout, "timeout"),
    (Flag::Version, "version V info"),
    (Flag::Help, "help h"),
    (
        Flag::Ignored { values: 0 },
        "oversubscribe nooversubscribe allow-run-as-root use-hwthread-cpus bind-to-core bind-to-socket bynode \
         byslot bycore report-bindings display-map display-allocation tag-output timestamp-output \
         merge-stderr-to-stdout q quiet v verbose l prepend-rank print-all-exitcodes genvall envall localonly \
         enable-x disable-x pmi-port disable-hostname-propagation noprefix get-stack-traces \
         report-state-on-timeout",
    ),
    (
        Flag::Ignored { values: 1 },
        "bind-to binding rank-by membind cpu-set cpu-list cpus-per-proc cpus-per-rank \
         display tune prefix launcher launcher-exec bootstrap rmk iface localhost demux topolib genvlist \
         envlist prepend-pattern",
    ),
    (Flag::Ignored { values: 2 }, "mca gmca omca pmixmca prtemca"),
];

fn names() -> impl Iterator<Item = (&'static str, Flag)> {
    FLAGS.into_iter().flat_map(|(flag, names)| names.split(' ').map(move |name| (name, flag)))
}

/// The words that follow a flag. The first may have been attached to it with `=`.
struct Values<'a, 'b> {
    flag: &'a OsStr,
    attached: Option<&'a OsStr>,
    rest: &'b mut &'a [OsString],
}

impl<'a> Values<'a, '_> {
    fn next(&mut self) -> Result<&'a OsStr, InputError> {
        let value = self.attached.take().or_else(|| self.rest.split_off_first().map(OsString::as_os_str));
        value.ok_or_else(|| InputError::new(format!("{} lacks its value", self.flag.display())))
    }

    fn number(&mut self) -> Result<u32, InputError> {
        let value = self.next()?;
        value.to_str().and_then(|text| text.parse().ok()).ok_or_else(|| {
            InputError::new(format!("{} takes a number, not `{}`", self.flag.display(), value.display()))
        })
    }

    /// `NAME=VALUE`, or `NAME VALUE`.
    fn variable(&mut self) -> Result<Variable, InputError> {
        let (name, value) = split_at_equals(self.next()?);
        Ok(Variable { name: name.into(), value: value.map_or_else(|| self.next(), Ok)?.into() })
    }
}

fn split_at_equals(word: &OsStr) -> (&OsStr, Option<&OsStr>) {
    let mut parts = word.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    (parts.next().unwrap_or_default(), parts.next())
}

/// Whether a list such as `a:2,b` names only this machine.
fn is_this_host(hosts: &OsStr) -> bool {
    let system = rustix::system::uname();
    let is_own = |name: &str| {
        matches!(name, "localhost" | "127.0.0.1") || name.as_bytes() == system.nodename().to_bytes()
    };
    hosts.to_string_lossy().split(',').all(|host| host.split(':').next().is_some_and(is_own))
}

impl Request {
    pub fn parse(words: &[OsString]) -> Result<Request, InputError> {
        let mut launch = Launch::default();
        for part in words.split(|word| word == ":") {
            if let Some(request) = launch.add_application(part)? {
                return Ok(request);
            }
        }
        if let [only] = &mut launch.applications[..] {
            launch.variables.append(&mut only.variables);
        }
        Ok(Request::Launch(launch))
    }
}

impl Launch {
    /// Reads one part of the line, unless that asks for something other than a job.
    fn add_application(&mut self, mut rest: &[OsString]) -> Result<Option<Request>, InputError> {
        let mut application = Application::default();
        let (mut ranks, mut ranks_per_host, mut has_hosts, mut is_placed) = (None, None, false, false);
        while let Some(word) = rest.first().filter(|word| word.as_bytes().starts_with(b"-")) {
            rest = &rest[1..];
            if word == "--" {
                break;
            }
            let (flag, attached) = split_at_equals(word);
            let mut values = Values { flag, attached, rest: &mut rest };
            match recognise(flag)? {
                Flag::Ranks => ranks = Some(values.number()?),
                Flag::RanksPerHost => ranks_per_host = Some(values.number()?),
                Flag::Hosts => {
                    self.names_other_hosts |= !is_this_host(values.next()?);
                    has_hosts = true;
                }
                Flag::HostFile => (_, self.names_other_hosts, has_hosts) = (values.next()?, true, true),
                Flag::Placement => (_, is_placed) = (values.next()?, true),
                Flag::Directory => application.directory = Some(values.next()?.into()),
                Flag::Variable => application.variables.push(values.variable()?),
                Flag::GlobalVariable => self.variables.push(values.variable()?),
                Flag::Export => {
                    // Without a value it passes on the launcher's own, which every rank inherits.
                    let (name, value) = split_at_equals(values.next()?);
                    let is_first = self.applications.is_empty();
                    let variables = if is_first { &mut self.variables } else { &mut application.variables };
                    variables.extend(value.map(|value| Variable { name: name.into(), value: value.into() }));
                }
                Flag::Timeout => self.timeout = Some(values.number()?).filter(|&seconds| seconds > 0),
                Flag::Version => return Ok(Some(Request::Version)),
                Flag::Help => return Ok(Some(Request::Help)),
                Flag::Ignored { values: count } => (0..count).try_for_each(|_| values.next().map(drop))?,
            }
        }
        let usage = |cause: &str| InputError::new(cause).with_help("write `mpiexec -n N PROGRAM [ARG…]`");
        application.ranks = match ranks {
            Some(ranks) => ranks,
            None if has_hosts => return Err(usage("a list of hosts does not give the number of ranks here")),
            None if is_placed && ranks_per_host.is_none() => {
                return Err(usage("a placement does not give the number of ranks here"));
            }
            None => ranks_per_host.unwrap_or(1),
        };
        if application.ranks == 0 {
            return Err(usage("a program needs at least one rank"));
        } else if rest.is_empty() {
            return Err(usage("no program is given"));
        }
        application.command = rest.into();
        self.applications.push(application);
        Ok(None)
    }

    /// How many ranks there are in all.
    pub fn ranks(&self) -> u32 {
        self.applications.iter().fold(0, |sum, application| sum.saturating_add(application.ranks))
    }
}

fn recognise(flag: &OsStr) -> Result<Flag, InputError> {
    let text = flag.to_string_lossy();
    let name = text.trim_start_matches('-');
    names().find_map(|(known, flag)| (known == name).then_some(flag)).ok_or_else(|| {
        let dashes = &text[..text.len() - name.len()];
        let known: Vec<String> = names().map(|(known, _)| format!("{dashes}{known}")).collect();
        InputError::new(format!("Rendez's mpiexec has no flag {text}"))
            .suggest(&text, known.iter().map(|it| &**it))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Request, InputError> {
        Request::parse(&line.split_whitespace().map(OsString::from).collect::<Vec<_>>())
    }

    #[test]
    fn both_launchers_spellings_mean_the_same() {
        let plain = parse("-n 4 -genv A b=c ./app -n 2").unwrap();
        let Request::Launch(launch) = &plain else { panic!("{plain:?}") };
        assert_eq!(
            (launch.ranks(), &launch.applications[0].command),
            (4, &["./app", "-n", "2"].map(OsString::from).into())
        );
        assert_eq!(launch.variables, [Variable { name: "A".into(), value: "b=c".into() }]);
        for line in [
            "--np 4 --oversubscribe --mca btl self,sm --bind-to=none -x HOME -x A=b=c ./app -n 2",
            "-np 4 -hosts localhost:2,127.0.0.1 -ppn 2 -launcher fork -l -env A b=c -- ./app -n 2",
            "-genv A=b=c -ppn 4 ./app -n 2",
        ] {
            assert_eq!(parse(line).unwrap(), plain, "{line}");
        }
    }

    #[test]
    fn what_cannot_be_honoured_is_refused_by_name() {
        for (line, cause) in [
            ("", "no program"),
            ("-n 2 ./a :", "no program"),
            ("-n", "-n lacks its value"),
            ("--mca btl", "--mca lacks its value"),
            ("-n two ./a", "takes a number"),
            ("-n 0 ./a", "at least one rank"),
            ("-host a,b ./a", "number of ranks"),
            ("--map-by ppr:2:node ./a", "number of ranks"),
            ("-genvnone -n 2 ./a", "no flag -genvnone"),
            ("--oversubscrib ./a", "did you mean `--oversubscribe`"),
        ] {
            assert!(parse(line).unwrap_err().to_string().contains(cause), "{line}");
        }
    }
}
