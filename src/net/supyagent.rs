//! Requests to supyagent's cloud service.

use reqwest::{Method, RequestBuilder, Url};
use tickd_config::Workspace;

use super::route::client;

pub const KEY: &str = "SUPYAGENT_SERVICE_API_KEY";

pub fn address(workspace: &Workspace) -> &str {
    workspace.secrets.get("SUPYAGENT_SERVICE_URL").unwrap_or("https://app.supyagent.com")
}

/// Each step of the path is encoded, so that none can lead elsewhere.
pub fn request(workspace: &Workspace, method: Method, path: &[&str]) -> Result<RequestBuilder, String> {
    let wrong = || "SUPYAGENT_SERVICE_URL is not a web address".to_owned();
    let mut url = Url::parse(address(workspace)).map_err(|_| wrong())?;
    url.path_segments_mut().map_err(|()| wrong())?.pop_if_empty().extend(path);
    Ok(client().request(method, url).bearer_auth(workspace.secrets.get(KEY).ok_or(format!("{KEY} is not set"))?))
}
