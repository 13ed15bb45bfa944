//! An agent's `model` section.

use std::time::Duration;

use serde_json::{Map, Value};

use super::{ModelRef, SUGGESTED_MODEL};
use crate::read::section::Section;
use crate::{Settings, duration};

const UNLISTED_WINDOW: u64 = 128_000;

/// How hard a model thinks before it answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reasoning {
    None,
    Minimal,
    Low,
    Medium,
    High,
    ExtraHigh,
    Max,
}

impl Reasoning {
    const WORDS: [(&str, Self); 7] = [
        ("none", Self::None),
        ("minimal", Self::Minimal),
        ("low", Self::Low),
        ("medium", Self::Medium),
        ("high", Self::High),
        ("xhigh", Self::ExtraHigh),
        ("max", Self::Max),
    ];

    pub fn word(self) -> &'static str {
        Self::WORDS[self as usize].0
    }
}

/// What a model takes in besides text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sees {
    pub image: bool,
    pub pdf: bool,
}

impl Sees {
    pub fn words(self) -> Vec<&'static str> {
        let all = [("image", self.image), ("pdf", self.pdf)];
        all.into_iter().filter(|(_, seen)| *seen).map(|(word, _)| word).collect()
    }

    fn read(s: &mut Section<'_>) -> Option<Self> {
        s.value("sees")?;
        let mut sees = Self::default();
        for word in s.texts("sees") {
            match word.trim().to_lowercase().as_str() {
                "image" => sees.image = true,
                "pdf" => sees.pdf = true,
                _ => s.error("sees", format!("`{word}` is not a choice here; use image, pdf, both or []")),
            }
        }
        Some(sees)
    }
}

#[derive(Clone, Debug)]
pub struct ModelOptions {
    pub primary: ModelRef,
    pub fallback: Vec<ModelRef>,
    pub temperature: Option<f64>,
    pub max_tokens: Option<u32>,
    pub reasoning: Option<Reasoning>,
    pub max_retries: u32,
    pub retry_delay: Duration,
    pub retry_backoff: f64,
    /// The longest wait for a reply, or for the next part of a stream.
    pub timeout: Duration,
    pub cache: bool,
    extra: Option<Box<Map<String, Value>>>,
    context_window: Option<u64>,
    sees: Option<Sees>,
}

impl ModelOptions {
    /// With every default.
    pub fn new(primary: ModelRef) -> Self {
        Self {
            primary,
            fallback: Vec::new(),
            temperature: None,
            max_tokens: None,
            reasoning: None,
            max_retries: 3,
            retry_delay: Duration::from_secs(1),
            retry_backoff: 2.0,
            timeout: Duration::from_secs(300),
            cache: true,
            extra: None,
            context_window: None,
            sees: None,
        }
    }

    /// The primary model, then its fallbacks.
    pub fn chain(&self) -> impl Iterator<Item = &ModelRef> {
        std::iter::once(&self.primary).chain(&self.fallback)
    }

    /// Fields to lay over a request. They are written for the primary's provider, and another would refuse them.
    pub fn extra(&self, model: &ModelRef) -> Option<&Map<String, Value>> {
        self.extra.as_deref().filter(|_| model.provider == self.primary.provider)
    }

    pub fn window(&self, model: &ModelRef, settings: &Settings) -> u64 {
        self.context_window.or_else(|| model.listing(settings).window).unwrap_or(UNLISTED_WINDOW)
    }

    pub fn sees(&self, model: &ModelRef, settings: &Settings) -> Sees {
        self.sees.filter(|_| *model == self.primary).unwrap_or_else(|| model.listing(settings).sees)
    }

    /// `forced` is `--model`, which takes the place of the file's model and its fallbacks.
    pub(crate) fn read(root: &mut Section<'_>, settings: &Settings, forced: Option<&ModelRef>) -> Option<Self> {
        let plain = root.value("model").is_some_and(Value::is_string);
        let mut s = if plain { root.empty() } else { root.section("model") };
        let named = if plain { root.text("model") } else { s.text("provider") };
        let role = s.text("role");
        let named = match named {
            None if root.value("model").is_some() => settings.supyagent.roles.model(role.as_deref()),
            named => Ok(named),
        };
        let unnamed = || format!("names no model; write PROVIDER/MODEL, as in {SUGGESTED_MODEL}");
        let named = named.and_then(|named| named.ok_or_else(unnamed));
        let named = named.and_then(|text| ModelRef::parse(&text, settings));
        if let (Err(message), None) = (&named, forced) {
            root.error(if plain { "model" } else { "model.provider" }, message);
        }
        let named = named.ok();
        let primary = forced.or(named.as_ref());
        // The other keys are read even without a model, so that one pass shows every mistake.
        let nameless = ModelRef { provider: String::new(), name: String::new() };
        let mut options = Self::new(primary.cloned().unwrap_or(nameless));
        options.read_keys(&mut s);
        for text in s.texts("fallback").iter().filter(|_| forced.is_none()) {
            match ModelRef::parse(text, settings) {
                Ok(model) => options.fallback.push(model),
                Err(message) => s.error("fallback", message),
            }
        }
        if named.as_ref().is_some_and(|named| named.provider != options.primary.provider) {
            options.extra = None;
        }
        primary.map(|_| options)
    }

    fn read_keys(&mut self, s: &mut Section<'_>) {
        let seconds = |text: &str| duration::parse(text).or_else(|e| duration::parse(&format!("{text}s")).or(Err(e)));
        let fields = |value: &Value| match value {
            Value::Object(fields) => Ok(Box::new(fields.clone())),
            _ => Err("must hold fields of the request, as in {service_tier: flex}".into()),
        };

        self.temperature = s.number("temperature", 0.0..=2.0);
        self.max_tokens = s.count("max_tokens", 1..=10_000_000);
        self.reasoning = s.choice("reasoning", &Reasoning::WORDS);
        self.max_retries = s.count("max_retries", 0..=100).unwrap_or(self.max_retries);
        self.retry_delay = s.parsed("retry_delay", seconds).unwrap_or(self.retry_delay);
        self.retry_backoff = s.number("retry_backoff", 1.0..=100.0).unwrap_or(self.retry_backoff);
        self.timeout = s.positive_duration("timeout").unwrap_or(self.timeout);
        self.cache = s.flag("cache").unwrap_or(self.cache);
        self.extra = s.get("extra", fields);
        self.context_window = s.count("context_window", 1000..=100_000_000).map(u64::from);
        self.sees = Sees::read(s);
    }
}
