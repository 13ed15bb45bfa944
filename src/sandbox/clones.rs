//! The clone that a session works in, and taking its commits to the repository.
//!
//! An agent can write a clone's settings and hooks, so the host's git runs in one only before the agent has. Commits
//! leave it as a bundle, which is made in the sandbox and is only data.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use rustix::fs::OFlags;
use tickd_actors::{
    ports::{CallContext, Command, CommandExit, Host, Publication, branches},
    util::text,
};
use uuid::Uuid;

use super::{
    environment,
    files::{self, blocking},
    paths::resolve,
    scratch::remove_all,
};

const KEPT_FOR_EACH_AGENT: usize = 5;
const MAX_BRANCHES: usize = 20;
const MAX_BUNDLE_BYTES: u64 = 1 << 30;
const GIVEN_UP: &str = "given-up";
const BUNDLE: &str = ".git/tickd.bundle";
/// It gets the first commit, and prints a word for each thing that it finds.
const PACK: &str = r#"set -e
changes=$(git status --porcelain --untracked-files=normal)
[ -z "$changes" ] && ! git rev-parse --quiet --verify refs/stash >/dev/null || echo uncommitted
git symbolic-ref --quiet HEAD >/dev/null || git branch --force detached
new=(--branches --not --remotes=origin "$1")
count=$(git rev-list --count "${new[@]}")
[ "$count" = 0 ] || { git bundle create --quiet "$2" "${new[@]}"; echo bundled; }"#;

/// In the state folder: `clones/SCOPE/AGENT/SESSION` while a scope is open, and `kept/AGENT/SESSION` afterwards.
#[derive(Clone)]
pub struct Clones {
    state: PathBuf,
}

/// It holds the clone itself, and beside it, where no command reaches, what the server notes of it.
#[derive(Clone)]
pub struct Checkout {
    folder: PathBuf,
    kept_as: PathBuf,
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut all = Vec::from_iter(fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()));
    all.sort();
    all
}

fn move_folder(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    fs::rename(from, to)
}

impl Clones {
    pub fn new(state: &Path) -> Self {
        Self { state: resolve(state).unwrap_or(state.into()) }
    }

    fn of_scope(&self, scope: Uuid) -> PathBuf {
        self.state.join("clones").join(scope.to_string())
    }

    pub fn checkout(&self, context: &CallContext) -> Checkout {
        let name = Path::new(&context.agent.name).join(context.session.to_string());
        Checkout { folder: self.of_scope(context.scope).join(&name), kept_as: self.state.join("kept").join(name) }
    }

    pub fn has_any(&self, scope: Uuid) -> bool {
        self.of_scope(scope).exists()
    }

    /// Keeps those that were not given up. It blocks.
    pub fn release(&self, scope: Uuid) {
        for agent in entries(&self.of_scope(scope)) {
            let kept = self.state.join("kept").join(agent.file_name().unwrap_or_default());
            for clone in entries(&agent) {
                let is_whole = clone.extension().is_none();
                if is_whole && !clone.join(GIVEN_UP).exists() {
                    let _ = move_folder(&clone, &kept.join(clone.file_name().unwrap_or_default()));
                }
            }
            // Ids sort by age.
            entries(&kept).iter().rev().skip(KEPT_FOR_EACH_AGENT).for_each(|old| remove_all(old));
        }
        remove_all(&self.of_scope(scope));
    }

    /// Removes the kept ones that are older than `keep`. Returns the scopes that have others. It blocks.
    pub fn sweep(&self, keep: Duration) -> Vec<Uuid> {
        for clone in entries(&self.state.join("kept")).iter().flat_map(|agent| entries(agent)) {
            let age = clone.metadata().ok().and_then(|about| about.modified().ok()?.elapsed().ok());
            if age > Some(keep) {
                remove_all(&clone);
            }
        }
        entries(&self.state.join("clones"))
            .iter()
            .filter_map(|scope| scope.file_name()?.to_str()?.parse().ok())
            .collect()
    }
}

type Words<'a> = [&'a (dyn AsRef<OsStr> + Sync)];

/// The host's own git. Gives what it has printed.
async fn git(context: &CallContext, folder: &Path, words: &Words<'_>) -> io::Result<String> {
    let mut command = tokio::process::Command::new("git");
    command.env_clear().envs(environment(&context.workspace, &Default::default(), [].into_iter()));
    command.arg("-C").arg(folder).args(words.iter().map(|word| word.as_ref()));
    let output = command.stdin(Stdio::null()).process_group(0).kill_on_drop(true).output().await;
    let output = output.map_err(|error| files::about("git".as_ref(), error))?;
    if !output.status.success() {
        return Err(io::Error::other(format!(
            "git said: {}",
            text::line(&String::from_utf8_lossy(&output.stderr), 500)
        )));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

impl Checkout {
    pub fn work(&self) -> PathBuf {
        self.folder.join("work")
    }

    async fn first_commit(&self) -> io::Result<String> {
        tokio::fs::read_to_string(self.folder.join("first-commit")).await
    }

    /// `None` if the session has none here. That of a chat's earlier turn comes back from among the kept.
    pub async fn reopen(&self) -> io::Result<Option<String>> {
        let Self { folder, kept_as } = self.clone();
        let is_there = blocking(move || {
            if kept_as.exists() {
                move_folder(&kept_as, &folder)?;
            }
            let _ = fs::remove_file(folder.join(GIVEN_UP));
            Ok(folder.exists())
        });
        if is_there.await? { self.first_commit().await.map(Some) } else { Ok(None) }
    }

    /// Gives the commit that it begins at.
    pub async fn create(&self, context: &CallContext, repository: &Path, from: Option<&str>) -> io::Result<String> {
        // It gets its name only once it is whole.
        let draft = self.folder.with_extension(Uuid::new_v4().simple().to_string());
        let work = draft.join("work");
        tokio::fs::create_dir_all(&draft).await?;
        let author = format!("--config=user.name={}", context.agent.name);
        // With `--no-local` it shares no file with the repository, and gets nothing that no branch or tag leads to.
        let clone: &Words<'_> = &[
            &"clone",
            &"--quiet",
            &"--no-local",
            &"--no-checkout",
            &"--origin=origin",
            &author,
            &"--config=user.email=tickd@localhost",
            &"--config=commit.gpgsign=false",
            &"--",
            &repository,
            &work,
        ];
        git(context, &draft, clone).await?;
        let branch = branches::first(context.session);
        // A chat goes on from what its earlier turns have committed.
        let earlier = branches::published(&context.agent.name, &branch);
        let commit_of = async |name: &str| {
            git(context, repository, &[&"rev-parse", &"--verify", &format!("{name}^{{commit}}")]).await
        };
        let from = from.unwrap_or("HEAD");
        let commit = match commit_of(&earlier).await {
            Ok(commit) => commit,
            Err(_) => {
                commit_of(from).await.map_err(|error| io::Error::other(format!("`{from}` is no commit: {error}")))?
            }
        };
        // The clone has what branches and tags lead to, which `origin/main` or a detached HEAD need not be among.
        git(context, &work, &[&"fetch", &"--quiet", &"origin", &commit]).await?;
        git(context, &work, &[&"checkout", &"--quiet", &"-B", &branch, &commit]).await?;
        tokio::fs::write(draft.join("first-commit"), &commit).await?;
        tokio::fs::rename(&draft, &self.folder).await?;
        Ok(commit)
    }

    pub async fn give_up(&self) {
        let _ = tokio::fs::write(self.folder.join(GIVEN_UP), "").await;
    }

    pub async fn publish(&self, host: &dyn Host, context: &CallContext, repository: &Path) -> io::Result<Publication> {
        let kept = format!("the clone is kept in {}", self.kept_as.join("work").display());
        let failed = |error: io::Error| io::Error::other(format!("{error}; {kept}"));
        let mut pack = Command::shell(PACK);
        pack.argv.extend(["pack".into(), self.first_commit().await?, BUNDLE.into()]);
        let packed = host.run(context, pack).await;
        if packed.exit != CommandExit::Code(0) {
            return Err(failed(io::Error::other(text::line(&packed.report(), 500))));
        }
        let found = |word| packed.stdout.lines().any(|line| line == word);
        let mut report = if found("bundled") {
            let branches = self.fetch(context, repository).await.map_err(failed)?;
            format!("Its commits are on {} in {}.", branches.join(", "), repository.display())
        } else {
            "It made no commit.".into()
        };
        if found("uncommitted") {
            report += &format!(" It left changes that are not committed, so {kept}.");
        }
        Ok(Publication { report, is_spent: !found("uncommitted") })
    }

    /// Gives the branches that the repository now has.
    async fn fetch(&self, context: &CallContext, repository: &Path) -> io::Result<Vec<String>> {
        let bundle = self.take_out_bundle().await?;
        // This also shows it to be a bundle. Fetch would take any other file for a pointer to a repository.
        let heads = git(context, repository, &[&"bundle", &"list-heads", &bundle]).await?;
        let heads = Vec::from_iter(heads.lines().filter_map(|line| line.split_once(" refs/heads/")));
        if heads.len() > MAX_BRANCHES {
            return Err(io::Error::other(format!("it has commits on over {MAX_BRANCHES} branches")));
        }
        let mut published = Vec::new();
        for (_, own) in heads {
            let fetch_as = async |name: &str| {
                let branch = branches::published(&context.agent.name, name);
                let fetch: &Words<'_> = &[
                    &"-c",
                    &"fetch.fsckObjects=true",
                    &"fetch",
                    &"--no-tags",
                    &"--no-prune",
                    &"--no-recurse-submodules",
                    &"--no-write-fetch-head",
                    &"--no-auto-gc",
                    &bundle,
                    &format!("refs/heads/{own}:refs/heads/{branch}"),
                ];
                git(context, repository, fetch).await.map(|_| branch)
            };
            published.push(match fetch_as(own).await {
                Ok(branch) => branch,
                // Another tick has used the name, and nothing is ever forced.
                Err(_) => fetch_as(&format!("{}-{}", own.replace('/', "-"), branches::first(context.session))).await?,
            });
        }
        Ok(published)
    }

    /// To where no command can change it between two readings.
    async fn take_out_bundle(&self) -> io::Result<PathBuf> {
        let inside = self.work().join(BUNDLE);
        let outside = self.folder.join("bundle");
        blocking(move || {
            let mut bundle = files::open(&inside, OFlags::RDONLY)?.take(MAX_BUNDLE_BYTES + 1);
            if io::copy(&mut bundle, &mut File::create(&outside)?)? > MAX_BUNDLE_BYTES {
                return Err(io::Error::other("its commits are over 1 GiB"));
            }
            Ok(outside)
        })
        .await
    }
}
