//! The workspace and the state folder that a command is about.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Result, anyhow, ensure};
use tickd_actors::ports::store::Store;
use tickd_config::{Overrides, Problem, Secrets, Workspace};

use super::args::{Global, Running};
use crate::{
    catalog, logging, net,
    sandbox::Private,
    server::state_dir::StateDir,
    stores::{self, Location, backup},
};

pub fn unusable(problems: Vec<Problem>) -> anyhow::Error {
    anyhow!(
        "{}",
        problems.iter().filter(|problem| problem.is_error()).map(Problem::to_string).collect::<Vec<_>>().join("\n")
    )
}

pub struct Invocation {
    pub root: PathBuf,
    pub state: StateDir,
    pub overrides: Overrides,
    pub private: Private,
}

impl Invocation {
    pub fn new(global: &Global, running: &Running) -> Result<Self> {
        let environment =
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        let overrides = Overrides {
            environment: environment.collect(),
            secrets: running.secrets.clone(),
            model: running.model.clone(),
            ..Overrides::default()
        };
        let state = StateDir::new(&global.dir, global.state.as_deref());
        let files = running.secrets.iter().filter(|argument| !argument.contains('=')).map(PathBuf::from);
        let secrets_files = files.map(std::path::absolute).collect::<Result<_, _>>()?;
        let private = Private { state: std::path::absolute(&state.dir)?, secrets_files };
        Ok(Self { root: global.dir.clone(), state, overrides, private })
    }

    /// So that a command in the wrong folder leaves no state there.
    pub fn require_workspace(&self) -> Result<()> {
        let found = self.state.dir.exists()
            || ["agents", ".veil", "tickd.yaml"].iter().any(|name| self.root.join(name).exists());
        let here = std::path::absolute(&self.root)?;
        ensure!(
            found,
            "{} is not a workspace: it has no agents/ or .veil/; give one with -C, or make one with `tickd init`",
            here.display()
        );
        Ok(())
    }

    pub fn settings(&self) -> Result<Workspace> {
        Workspace::load_settings(&self.root, catalog().into(), self.overrides.clone()).map_err(unusable)
    }

    /// Without the token, so that looking creates no state.
    pub fn as_written(&self) -> Result<Workspace, Vec<Problem>> {
        Workspace::load(&self.root, catalog().into(), self.overrides.clone())
    }

    pub fn location(&self, workspace: &Workspace) -> Location {
        workspace.settings.store.clone().map_or_else(|| Location::File(self.state.database()), Location::Postgres)
    }

    /// In whatever format it has.
    pub async fn open_store(&self, workspace: &Workspace) -> Result<Arc<dyn Store>> {
        let store = stores::open(&self.location(workspace)).await?;
        backup::ensure_whole(&*store).await?;
        Ok(store)
    }

    pub fn token(&self) -> Result<String> {
        self.require_workspace()?;
        // A mistake in tickd.yaml must not keep anyone from reaching a server that is running.
        let secrets = Secrets::load(&self.root, &self.overrides.environment, &self.overrides.secrets)?;
        let given = secrets.get("TICKD_TOKEN").map(str::trim).filter(|token| !token.is_empty());
        given.map_or_else(|| self.state.token(), |token| Ok(token.into()))
    }

    pub fn workspace(&self) -> Result<Workspace> {
        let overrides = Overrides { token: Some(self.token()?), ..self.overrides.clone() };
        let workspace = Workspace::load(&self.root, catalog().into(), overrides).map_err(unusable)?;
        logging::mask_with(&workspace.mask);
        net::configure(&workspace);
        Ok(workspace)
    }
}
