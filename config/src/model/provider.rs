//! Providers: the built-in ones with their habits, and those of `tickd.yaml`.

use std::collections::BTreeMap;

use super::{Habit, Habits};
use crate::read::section::Section;
use crate::{Adapter, Kind, Secrets, url};

/// The wire formats that built-in providers speak, by their names in the catalog.
const CHAT: &str = "openai";
const RESPONSES: &str = "responses";
pub(super) const ANTHROPIC: &str = "anthropic";

#[derive(Clone, Debug)]
pub struct Provider {
    pub api: Adapter,
    /// Empty for a built-in provider that has no address until the user gives one.
    pub base_url: String,
    /// The one model that its address stands for, if it was given as an Azure deployment's.
    pub deployment: Option<String>,
    /// The variables that may hold its key, in order. Empty if it takes none.
    pub key_env: Vec<String>,
    pub key_optional: bool,
    /// Commands may be given its key, as they could before it was built in.
    pub(crate) shares_key: bool,
    pub max_concurrent: Option<usize>,
    pub stream: bool,
    pub habits: Habits,
    /// Its name in the model table, if it is built in.
    pub(super) listed_as: Option<&'static str>,
}

struct BuiltIn {
    /// The first is the one that the model table uses.
    names: &'static [&'static str],
    url: &'static str,
    /// What follows the host, where `NAME_API_BASE` is by custom the host alone.
    path: &'static str,
    api: &'static str,
    /// At an address other than its own.
    api_elsewhere: &'static str,
    key_optional: bool,
    habits: &'static [Habit],
}

const fn usual(names: &'static [&'static str], url: &'static str, habits: &'static [Habit]) -> BuiltIn {
    BuiltIn { names, url, path: "", api: CHAT, api_elsewhere: CHAT, key_optional: false, habits }
}

const OLLAMA: BuiltIn = BuiltIn {
    path: "/v1",
    key_optional: true,
    ..usual(&["ollama"], "http://127.0.0.1:11434/v1", &[Habit::CutsPrompts])
};

const BUILT_IN: [BuiltIn; 14] = [
    BuiltIn { api: ANTHROPIC, api_elsewhere: ANTHROPIC, ..usual(&["anthropic"], "https://api.anthropic.com", &[]) },
    BuiltIn { api: RESPONSES, ..usual(&["openai"], "https://api.openai.com/v1", &[Habit::NewLimitName]) },
    usual(
        &["openrouter"],
        "https://openrouter.ai/api/v1",
        &[Habit::ReportsCost, Habit::RelaysCacheMarkers, Habit::NestedReasoning],
    ),
    usual(&["gemini", "google"], "https://generativelanguage.googleapis.com/v1beta/openai", &[Habit::SignedCalls]),
    usual(&["deepseek"], "https://api.deepseek.com/v1", &[Habit::ReasonedCalls]),
    usual(&["groq"], "https://api.groq.com/openai/v1", &[]),
    usual(&["mistral"], "https://api.mistral.ai/v1", &[Habit::ReplyAfterResults, Habit::NoStreamOptions]),
    usual(&["together", "together_ai"], "https://api.together.xyz/v1", &[]),
    usual(&["fireworks", "fireworks_ai"], "https://api.fireworks.ai/inference/v1", &[]),
    usual(&["cohere"], "https://api.cohere.ai/compatibility/v1", &[]),
    usual(&["perplexity"], "https://api.perplexity.ai", &[Habit::NoTools]),
    usual(&["huggingface"], "https://router.huggingface.co/v1", &[]),
    BuiltIn { path: "/openai/v1", ..usual(&["azure"], "", &[Habit::NewLimitName]) },
    OLLAMA,
];

/// LiteLLM's other prefixes that speak Chat Completions. A provider of the user's own may have one of these names.
const ALSO_KNOWN: [BuiltIn; 17] = [
    usual(&["cerebras"], "https://api.cerebras.ai/v1", &[]),
    usual(&["codestral"], "https://codestral.mistral.ai/v1", &[Habit::ReplyAfterResults, Habit::NoStreamOptions]),
    usual(&["cohere", "cohere_chat"], "https://api.cohere.ai/compatibility/v1", &[]),
    usual(&["deepinfra"], "https://api.deepinfra.com/v1/openai", &[]),
    usual(&["minimax"], "https://api.minimax.io/v1", &[]),
    usual(&["moonshot"], "https://api.moonshot.ai/v1", &[]),
    usual(&["nebius"], "https://api.studio.nebius.ai/v1", &[]),
    usual(&["novita"], "https://api.novita.ai/v3/openai", &[]),
    usual(&["nvidia_nim"], "https://integrate.api.nvidia.com/v1", &[]),
    usual(&["sambanova"], "https://api.sambanova.ai/v1", &[]),
    usual(&["vercel_ai_gateway"], "https://ai-gateway.vercel.sh/v1", &[]),
    usual(&["xai"], "https://api.x.ai/v1", &[]),
    usual(&["zai"], "https://api.z.ai/api/paas/v4", &[]),
    BuiltIn { key_optional: true, ..usual(&["hosted_vllm"], "", &[]) },
    BuiltIn { key_optional: true, ..usual(&["litellm_proxy"], "", &[]) },
    BuiltIn { key_optional: true, ..usual(&["lm_studio"], "", &[]) },
    BuiltIn { names: &["ollama", "ollama_chat"], ..OLLAMA },
];

fn variable(name: &str, ending: &str) -> String {
    format!("{}_{ending}", name.trim_end_matches("_ai").to_uppercase())
}

impl BuiltIn {
    fn named(name: &str) -> Option<&'static Self> {
        BUILT_IN.iter().find(|known| known.names.contains(&name))
    }

    /// `address` is the one in `tickd.yaml`, which is used as it is written.
    fn provider(&self, name: &str, address: Option<String>, s: &mut Section<'_>) -> Provider {
        let secrets = s.secrets();
        let address_of = |name| secrets.get(&variable(name, "BASE_URL")).or(secrets.get(&variable(name, "API_BASE")));
        let given = address_of(name).or_else(|| address_of(name.strip_suffix("_chat")?));
        let given = given.map(str::trim).filter(|_| address.is_none());
        let deployment = given.and_then(|url| url.split_once("/openai/deployments/")).filter(|_| !self.path.is_empty());
        let base_url = address.or(given.map(|url| self.complete(url))).unwrap_or(self.url.into());
        let bare = |url: &str| url.trim_end_matches('/').trim_end_matches("/v1").to_lowercase();
        let at_home = bare(&base_url) == bare(self.url);
        let mut key_env: Vec<_> = [name].iter().chain(self.names).map(|name| variable(name, "API_KEY")).collect();
        key_env.dedup();
        Provider {
            api: Kind::choose(&s.catalog().apis, s, "api", Some(if at_home { self.api } else { self.api_elsewhere })),
            base_url,
            deployment: deployment.and_then(|(_, rest)| rest.split(['/', '?']).next()).map(String::from),
            key_env,
            key_optional: self.key_optional,
            shares_key: false,
            max_concurrent: None,
            stream: at_home,
            habits: self.habits.iter().copied().collect(),
            listed_as: self.names.first().copied(),
        }
    }

    /// People paste the host alone, or any address that they saw on it.
    fn complete(&self, url: &str) -> String {
        let Some(first_step) = self.path.split('/').nth(1) else { return url.trim_end_matches('/').into() };
        let url = format!("{}/", url.split('?').next().unwrap_or(url).trim_end_matches('/'));
        let after_scheme = url.find("//").map_or(0, |at| at + 2);
        let end = url[after_scheme..].rfind(&format!("/{first_step}/")).map_or(url.len() - 1, |at| after_scheme + at);
        format!("{}{}", &url[..end], self.path)
    }
}

impl Provider {
    pub(crate) fn read_all(root: &mut Section<'_>) -> BTreeMap<String, Self> {
        let mut all = BTreeMap::new();
        for known in &ALSO_KNOWN {
            for name in known.names {
                all.insert(
                    name.to_string(),
                    Self { shares_key: true, ..known.provider(name, None, &mut root.empty()) },
                );
            }
        }
        for known in &BUILT_IN {
            all.extend(
                known.names.iter().map(|name| (name.to_string(), known.provider(name, None, &mut root.empty()))),
            );
        }
        let own = root.entries("providers", |name, s| Self::read(&name.to_lowercase(), s));
        all.extend(own.into_iter().map(|(name, provider)| (name.to_lowercase(), provider)));
        all
    }

    fn read(name: &str, s: &mut Section<'_>) -> Self {
        let address = s.parsed("base_url", url);
        let also_known = ALSO_KNOWN.iter().find(|known| known.names.contains(&name) && s.value("base_url").is_none());
        let mut provider = match BuiltIn::named(name).or(also_known) {
            Some(known) => known.provider(name, address, s),
            None => {
                if s.value("base_url").is_none() {
                    s.error("base_url", "is missing; give the provider's address, as in http://127.0.0.1:8080/v1");
                }
                Self::at(address.unwrap_or_default(), Kind::choose(&s.catalog().apis, s, "api", None))
            }
        };
        if let Some(variable) = s.text("api_key_env") {
            provider.key_env.insert(0, variable);
            provider.key_optional = false;
        }
        provider.stream = s.flag("stream").unwrap_or(provider.stream);
        provider.max_concurrent = s.count("max_concurrent", 1..=100_000).map(|count| count as usize);
        provider
    }

    fn at(base_url: String, api: Adapter) -> Self {
        Self {
            api,
            base_url,
            deployment: None,
            key_env: Vec::new(),
            key_optional: true,
            shares_key: false,
            max_concurrent: None,
            stream: false,
            habits: Habits::default(),
            listed_as: None,
        }
    }

    /// The key to send, if any; or what to tell a user who has not set it.
    pub fn key<'a>(&self, secrets: &'a Secrets) -> Result<Option<&'a str>, String> {
        match (self.key_env.iter().find_map(|name| secrets.get(name)), self.key_env.first()) {
            (None, Some(name)) if !self.key_optional => {
                Err(format!("{name} is not set; put it in the environment, in .env or in --secrets, and restart"))
            }
            (key, _) => Ok(key.map(str::trim)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_address_on_a_host_leads_to_its_api() {
        let azure = BuiltIn::named("azure").unwrap();
        let endings = ["", "/", "/openai", "/openai/v1/", "/openai/deployments/d/chat/completions?api-version=1"];
        for ending in endings {
            assert_eq!(azure.complete(&format!("https://openai{ending}")), "https://openai/openai/v1", "{ending}");
        }
        assert_eq!(BuiltIn::named("ollama").unwrap().complete("http://box/llm/v1"), "http://box/llm/v1");
    }
}
