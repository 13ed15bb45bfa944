# The JSON Schemas of an agent's file and of tickd.yaml. schema.rs lets every value be null, and closes every map that
# lists its keys. tests/schema.rs holds this to what the files' readers take.
shared:
  - &text {type: [string, number]}
  - &texts {type: [string, number, array], items: *text}
  - &flag {type: boolean}
  - &duration {type: string, pattern: '^[0-9.]+ *[a-zA-Z]|\{\{', examples: [30s, 15m, 1h30m, 2d]}
  - &ceiling {type: [number, string, boolean], examples: [100000, "off"]}
  - &url {type: string, examples: ["https://example.com"]}
  - &variable {type: string, description: The name of a variable in .env or the environment}
  - &line {<<: *texts, description: "A shell line, or a list of words"}
  - &inert {description: "Another program's key, which has no effect in tickd", doNotSuggest: true}
  - &env {type: object, additionalProperties: {type: [string, number, boolean]}, description: Variables for its commands}
  - &credentials {type: [string, array], description: The names of the secrets that its commands get}
  - &code {<<: *texts, description: "The files that it runs, which no agent may change"}
  - &sinks {<<: *texts, description: Names of sinks or agents}
  - &globs {type: object, additionalProperties: {type: [string, number, boolean, array]}}
  - &command
    timeout: {<<: *duration, description: Of its command}
    credentials: *credentials
    code: *code
  - &shaping
    match: {<<: *globs, description: An item is kept only if each of these fields fits its globs}
    ignore: {<<: *globs, description: An item is dropped if any of these fields fits its globs}
    summary: {<<: *text, description: "The event's summary, with each {path} filled in"}
    key: {<<: *texts, description: The fields that make two items the same}
    group:
      description: Gathers like items into one event
      properties: {by: *texts, wait: *duration, cooldown: *duration}
  - &daily {tokens_per_day: *ceiling, usd_per_day: *ceiling, usd_per_month: *ceiling}
  - &sandbox
    description: What commands may reach
    properties:
      enabled: {enum: [true, false, required]}
      network: {type: [boolean, string, array], description: "true, false, or the hosts that it may reach"}
      limits:
        description: Of each command
        properties:
          memory: {<<: *text, examples: [512MiB]}
          temp: {<<: *text, examples: [1GiB]}
          processes: {type: integer, minimum: 1, maximum: 1000000}
      read: {<<: *texts, description: More paths that it may read}
      write: {<<: *texts, description: More paths that it may write}
      private_hosts: {<<: *texts, description: Private addresses that the web tools may reach}
      host_processes: {<<: *flag, description: Whether it sees the host's processes}
      allow_shell: *flag
      env: *env
      image: *inert
      runtime: *inert
      setup_commands: *inert
      memory_limit: *inert
      extra_mounts: *inert

agent: &agent
  title: A tickd agent
  properties:
    name: {<<: *text, description: "Without it, the file's name"}
    description: {<<: *text, description: Shown to agents that delegate to it}
    type: {enum: [daemon, interactive, execution], description: Only a daemon runs unattended}
    system_prompt: {<<: *text, description: What its job is}
    command: {<<: *text, description: "A plain job, in place of a model"}
    worker:
      description: "A coding agent, in place of a model"
      properties: {acp: *line, credentials: *credentials, code: *code, timeout: *inert}
    model:
      type: [string, object]
      description: PROVIDER/MODEL
      properties:
        provider: {type: string, description: PROVIDER/MODEL}
        role: {type: string, description: A role in supyagent's models.yaml}
        fallback: {<<: *texts, description: The models to try next}
        temperature: {type: number, minimum: 0, maximum: 2}
        max_tokens: {type: integer, minimum: 1, maximum: 10000000}
        reasoning: {enum: [none, minimal, low, medium, high, xhigh, max]}
        extra: {type: object, description: Fields that are added to each request}
        timeout: {<<: *duration, description: "Of one call, or of a silence in a stream"}
        max_retries: {type: integer, minimum: 0, maximum: 100}
        retry_delay: {<<: *duration, type: [string, number]}
        retry_backoff: {type: number, minimum: 1, maximum: 100}
        context_window: {type: integer, minimum: 1000, maximum: 100000000}
        sees: {type: [string, array], items: {enum: [image, pdf]}, examples: [image]}
        cache: {<<: *flag, description: Whether to ask for prompt caching}
    schedule:
      description: When it runs
      properties:
        interval: {type: [string, boolean], pattern: '^[0-9.]+ *[a-zA-Z]|^off$|\{\{', examples: [5m, "off"]}
        cron: {type: string, examples: ["0 9 * * mon-fri"]}
        at: {<<: *texts, description: A time or a list of them, examples: ["2030-01-31 09:00"]}
        hours: {<<: *texts, description: It runs only within these, examples: ["mon-fri 09:00-18:00"]}
        timezone: {type: string, examples: [Europe/Berlin]}
        jitter: *duration
        prompt: {<<: *text, description: What to do on each tick}
        heartbeat_file: {<<: *text, description: A file that says what to do}
        prompt_when: {enum: [always, idle], description: "idle gives the prompt only with an empty inbox"}
        conflict_policy: {enum: [skip, queue, restart], description: For a slot that finds a tick still running}
        max_queued: {type: integer, minimum: 0, maximum: 1000}
        catch_up: {<<: *duration, description: How late a missed slot may still run}
        max_events_per_cycle: {type: integer, minimum: 1, maximum: 1000}
        wake_on_event: *flag
        expect_every: {<<: *duration, description: So long with no success raises an alert}
        on_crash: {enum: [resume, fail]}
        retry:
          description: After a provider's outage
          properties: {attempts: {type: integer, minimum: 0, maximum: 100}, delay: *duration}
    limits:
      description: Of one tick
      properties:
        max_iterations: {type: integer, minimum: 1, maximum: 10000, description: Model calls}
        max_tool_calls_per_turn: {type: integer, minimum: 0, maximum: 10000, doNotSuggest: true}
        max_duration: *duration
        approval_timeout: *duration
        repetition_threshold: {type: integer, minimum: 2, maximum: 10000}
        circuit_breaker_threshold: {type: integer, minimum: 1, maximum: 10000}
    budget:
      description: Ceilings on spending
      properties: {<<: *daily, tokens_per_tick: *ceiling, usd_per_tick: *ceiling}
    precheck:
      description: A command that decides whether the model is called
      properties: {command: *text, wake_on: {enum: [output, change, failure]}, timeout: *duration}
    postcheck:
      description: A command that must pass for the tick to succeed
      properties: {command: *text, timeout: *duration}
    output:
      properties: {schema: {type: object, description: The JSON Schema that the result must fit}}
    tools:
      description: "Names, groups and patterns of tools"
      properties:
        allow: *texts
        deny: *texts
        ask: {<<: *texts, description: These need a person's approval}
        ask_if_exposed: {<<: *texts, description: These need it once the tick has read outside text}
    custom_tools:
      description: Tools that each run one command
      additionalProperties:
        properties:
          description: *text
          run: {type: array, items: *text, description: "Its words, of which the model fills each {parameter}"}
          parameters: {type: object, additionalProperties: *text}
          stdin: *text
          credentials: *credentials
          code: *code
    skills: {<<: *texts, description: Folders that hold a SKILL.md}
    for_each: {type: string, description: "A file of rows, each of which is one agent", examples: [customers.csv]}
    delegates: {<<: *texts, description: The agents that it may give a task}
    delegation:
      properties: {share_credentials: *flag}
    workdir:
      type: [string, object]
      description: "Its own folder, or a repository that each tick gets a clone of"
      properties: {git: *text, from: *text}
    sandbox: *sandbox
    env: *env
    credentials: *credentials
    sources:
      description: What it watches
      additionalProperties:
        properties:
          <<: [*shaping, *command]
          feed: {type: [string, array], description: "The address of an RSS, Atom or JSON feed"}
          page: *url
          select: {type: string, description: A CSS selector for the part of the page to watch}
          files: {type: string, description: A folder or a pattern}
          settle: {<<: *duration, description: How long a file must be unchanged}
          imap: {type: string, examples: ["imaps://me%40example.com@imap.example.com/INBOX"]}
          password_env: *variable
          token_command: *line
          from: {<<: *texts, description: The senders whose mail is taken}
          verify: {enum: [dmarc, none]}
          authserv_id: *text
          command: *line
          backlog: {enum: [skip, all], description: What to do with the items that are there at the first look}
          every: *duration
          expect_every: *duration
    inbox:
      properties:
        max_attempts: {type: integer, minimum: 1, maximum: 100}
        retry_delay: *duration
        auto_archive: *flag
        parallel: {type: integer, minimum: 1, maximum: 100, description: "Gives each event a tick, this many at once"}
    service:
      description: supyagent's cloud inbox
      properties: {enabled: *flag, url: *inert}
    alerts:
      description: Where word of failures goes
      properties: {to: *sinks}
    deliver:
      description: Where results go
      properties: {to: *sinks, quiet: {<<: *flag, description: Lets it answer NO_REPLY and send nothing}}
    approvals:
      description: Where calls that wait for a person go
      properties: {to: *sinks}
    mail:
      description: Lets it send mail
      properties: {sink: *text, to: *texts, max_per_day: {type: integer, minimum: 1, maximum: 10000}}
    memory:
      properties:
        enabled: *flag
        retrieval_limit: {type: integer, minimum: 0, maximum: 100}
        auto_extract: *flag
        extraction_threshold: {type: integer, minimum: 1, maximum: 100}
    version: *inert
    will_create_tools: *inert
    workspace: *inert
    context: *inert
    supervisor: *inert

settings:
  title: tickd's settings
  properties:
    server:
      properties:
        host: {type: string, examples: [127.0.0.1]}
        port: {type: integer, minimum: 0, maximum: 65535}
        require_token: {<<: *flag, description: Whether requests from this machine need the token too}
        allowed_hosts: *texts
        public_url: {<<: *url, description: The address at which a phone reaches tickd}
    timezone: {type: string, examples: [Europe/Berlin]}
    max_concurrent_ticks: {type: integer, minimum: 1, maximum: 100000}
    shutdown_timeout: *duration
    ping_url: {<<: *url, description: Fetched each minute while the server is healthy}
    budget: {description: Ceilings for the whole workspace, properties: *daily}
    store: {type: string, examples: ["postgres://tickd@localhost/tickd"]}
    retention:
      properties:
        days: {type: number, minimum: 0.00001, maximum: 36500}
        min_sessions_per_agent: {type: integer, minimum: 0, maximum: 1000}
    defaults: {<<: *agent, description: Keys that lie under each agent's own}
    default_provider: {type: string, description: Gets the model of an agent.json}
    providers:
      additionalProperties:
        properties:
          api: {enum: [openai, responses, anthropic]}
          base_url: *url
          api_key_env: *variable
          stream: *flag
          max_concurrent: {type: integer, minimum: 1, maximum: 100000}
    prices:
      description: "By model, in US dollars for a million tokens"
      additionalProperties:
        properties:
          input: &price {type: number, minimum: 0, maximum: 1000000}
          output: *price
          cache_read: *price
          cache_write: *price
    secrets:
      description: "Variables that are never masked, and always"
      properties: {plain: *texts, masked: *texts}
    hooks:
      description: Webhooks that fill inboxes
      additionalProperties:
        properties:
          <<: *shaping
          agent: *texts
          secret_env: *variable
          verify:
            anyOf:
              - enum: [github, slack, standard, bearer, stripe, gitlab, sentry, grafana, linear, pagerduty, shopify]
              - properties:
                  hmac: {type: string, description: The header that holds the signature}
                  prefix: *text
                  encoding: {enum: [hex, base64]}
                  timestamp: {type: string, description: The header that holds the time that is signed}
                  token: {type: string, description: The header that holds the secret itself}
    sinks:
      description: "Where alerts, results and approvals go"
      additionalProperties:
        properties:
          <<: *command
          format: {enum: [json, slack, discord, ntfy, telegram, mail, command]}
          url: *url
          url_env: *variable
          token_env: *variable
          app_token_env: *variable
          password_env: *variable
          chat: *text
          channel: *text
          people: {<<: *texts, description: The ids of those who may decide and chat}
          agent: {<<: *text, description: Gets the messages that answer nothing}
          from: *text
          to: *texts
          command: *line
          links: {<<: *flag, description: Lets whoever reads this sink decide approvals}
    mcp:
      description: MCP servers
      additionalProperties:
        properties:
          <<: *command
          command: *texts
          args: *texts
          env: *env
          sandbox: *sandbox
          url: *url
          token_env: *variable
    supyagent:
      description: "`tickd import supyagent` writes this"
      properties:
        powers: *flag
        cloud_tools: *flag
        goals: *flag
        keys: {additionalProperties: {additionalProperties: *variable}}
