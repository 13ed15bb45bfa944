//! Guessing which words of a command name the code that it runs.

use std::path::Path;

const SHELLS: [&str; 3] = ["sh", "bash", "zsh"];
const INTERPRETERS: [&str; 5] = ["python", "node", "ruby", "perl", "php"];
/// They run the command that follows their own arguments.
const WRAPPERS: [&str; 6] = ["env", "exec", "nice", "nohup", "stdbuf", "timeout"];
const SCRIPT_ENDINGS: [&str; 10] = ["sh", "bash", "py", "js", "mjs", "cjs", "ts", "rb", "pl", "php"];

fn name_of(word: &str) -> &str {
    let name = word.rsplit('/').next().unwrap_or(word);
    name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
}

/// Its program, what follows an interpreter, and what ends like a script.
pub fn code_in(argv: &[String]) -> Vec<String> {
    let mut code = Vec::new();
    let mut awaits_program = true;
    let mut before = "";
    for word in argv.iter().filter(|word| !word.starts_with('-')) {
        let is_script = word.rsplit_once('.').is_some_and(|(_, ending)| SCRIPT_ENDINGS.contains(&ending));
        let is_interpreted = SHELLS.contains(&before) || INTERPRETERS.contains(&before);
        let is_program = awaits_program && !word.contains('=') && !word.starts_with(|c: char| c.is_ascii_digit());
        if is_script || is_interpreted || is_program && word.contains('/') {
            code.push(word.clone());
        }
        // It may as well be a line for a shell as a path.
        if word.contains(|c: char| c.is_whitespace() || "|&;<>".contains(c)) {
            code.extend(code_in_line(word));
        }
        before = name_of(word);
        awaits_program &= !is_program || WRAPPERS.contains(&before);
    }
    code
}

fn code_in_line(line: &str) -> Vec<String> {
    let mut code = Vec::new();
    let mut folder = String::new();
    for command in line.split(['|', '&', ';', '(', ')', '`', '\n']) {
        let command = command.split(['<', '>']).next().unwrap_or_default();
        let words = shlex::split(command).unwrap_or_else(|| command.split_whitespace().map(String::from).collect());
        let within = |name: &str| Path::new(&folder).join(name).to_string_lossy().into_owned();
        match &words[..] {
            [cd, to] if cd == "cd" => folder = within(to),
            [same] if same == line => {}
            _ => code.extend(code_in(&words).iter().map(|name| within(name))),
        }
    }
    code
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    #[test]
    fn code_is_told_from_data() {
        for (argv, code) in [
            (&["tools/close", "data/list"][..], "tools/close"),
            (&["/usr/bin/python3.12", "-u", "tools/close", "data/list"], "tools/close"),
            (&["sh", "-c", "tools/close data/list"], "tools/close"),
            (&["sh", "-c", "cd . && tools/close.sh data/list"], "./tools/close.sh"),
            (&["sh", "-c", "cd tools && ./close data/list"], "tools/close"),
            (&["sh", "-c", "tools/close>data/list|cat"], "tools/close"),
            (&["sh", "-c", "sh 'my close' data/list"], "my close"),
            (&["sh", "-c", "A=b/c timeout 20 tools/close data/list"], "tools/close"),
            (&["uv", "run", "my tools/close.py", "data/list"], "my tools/close.py"),
        ] {
            let found = super::code_in(&Vec::from_iter(argv.iter().map(|word| word.to_string())));
            let has = |name: &str| found.iter().any(|word| Path::new(word) == Path::new(name));
            assert!(has(code) && !has("data/list"), "{argv:?}: {found:?}");
        }
    }
}
