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
    for (place, word) in argv.iter().filter(|word| !word.starts_with('-')).enumerate() {
        let is_interpreted = SHELLS.contains(&before) || INTERPRETERS.contains(&before);
        let is_number = word.starts_with(|c: char| c.is_ascii_digit()) && !word.contains('/');
        let is_program = awaits_program && !word.contains('=') && !is_number;
        let runs = is_interpreted || (is_program || place == 0) && word.contains('/');
        // Its pieces count as they stand too, since a line can be misread, as after `cd $DIR`.
        for piece in [word.as_str()].into_iter().chain(word.split_whitespace()) {
            let is_script = piece.rsplit_once('.').is_some_and(|(_, ending)| SCRIPT_ENDINGS.contains(&ending));
            if is_script || runs && word.starts_with(piece) {
                code.push(piece.to_owned());
            }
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
    #[test]
    fn code_is_told_from_data() {
        for (argv, code) in [
            (&["tools/close", "data/list"][..], "tools/close"),
            (&["/usr/bin/python3.12", "-u", "tools/close", "data/list"], "tools/close"),
            (&["sh", "-c", "tools/close data/list"], "tools/close"),
            (&["sh", "-c", "cd . && tools/close.sh data/list"], "tools/close.sh"),
            (&["sh", "-c", "python3 < tools/close.py"], "tools/close.py"),
            (&["sh", "-c", "cd $ROOT && tools/close.sh data/list"], "tools/close.sh"),
            (&["sh", "-c", "close data/list"], "close"),
            (&["2026/close", "20", "data/list"], "2026/close"),
            (&["sh", "-c", "cd tools && ./close data/list"], "tools/./close"),
            (&["sh", "-c", "tools/close>data/list|cat"], "tools/close"),
            (&["sh", "-c", "sh 'my close' data/list"], "my close"),
            (&["sh", "-c", "A=b/c timeout 20 tools/close data/list"], "tools/close"),
            (&["uv", "run", "my tools/close.py", "data/list"], "my tools/close.py"),
        ] {
            let found = super::code_in(&Vec::from_iter(argv.iter().map(|word| word.to_string())));
            let has = |name: &str| found.iter().any(|word| word == name);
            assert!(has(code) && !has("data/list"), "{argv:?}: {found:?}");
        }
    }
}
