//! Lists the values of a manifest that Cargo has already accepted.
//!
//! This finds no fault and decodes no escape, which is why it is so much quicker to build than a TOML parser.

/// The keys that lead to a value, and its text without quotes.
pub type Entry<'t> = (Vec<&'t str>, &'t str);

/// An array's elements all have the array's keys.
pub fn entries(manifest: &str) -> Option<Vec<Entry<'_>>> {
    let rest = manifest.strip_prefix('\u{feff}').unwrap_or(manifest);
    let (mut scanner, mut table) = (Scanner { rest, entries: Vec::new() }, Vec::new());
    while scanner.peek().is_some() {
        if scanner.eat(b'[') {
            scanner.eat(b'[');
            table = scanner.keys(&[])?;
            while scanner.eat(b']') {}
        } else {
            scanner.pair(&table)?;
        }
    }
    Some(scanner.entries)
}

struct Scanner<'t> {
    rest: &'t str,
    entries: Vec<Entry<'t>>,
}

impl<'t> Scanner<'t> {
    fn pair(&mut self, table: &[&'t str]) -> Option<()> {
        let keys = self.keys(table)?;
        self.eat(b'=').then_some(())?;
        self.value(keys)
    }

    fn keys(&mut self, table: &[&'t str]) -> Option<Vec<&'t str>> {
        let mut keys = table.to_vec();
        loop {
            keys.push(self.word(b" \t.=]")?);
            if !self.eat(b'.') {
                return Some(keys);
            }
        }
    }

    fn value(&mut self, keys: Vec<&'t str>) -> Option<()> {
        if self.eat(b'{') {
            while !self.eat(b'}') {
                self.pair(&keys)?;
                self.eat(b',');
            }
        } else if self.eat(b'[') {
            while !self.eat(b']') {
                self.value(keys.clone())?;
                self.eat(b',');
            }
        } else {
            let text = self.word(b",]}#\r\n")?;
            self.entries.push((keys, text));
        }
        Some(())
    }

    /// A string, or else whatever comes before one of `ends`.
    fn word(&mut self, ends: &[u8]) -> Option<&'t str> {
        let quote @ (b'"' | b'\'') = self.peek()? else {
            return Some(self.take_until(ends)).filter(|word| !word.is_empty());
        };
        let bytes = self.rest.as_bytes();
        let fence = &bytes[..if bytes.starts_with(&[quote; 3]) { 3 } else { 1 }];
        let mut end = fence.len();
        // A string of several lines may have quotes of its own just before the closing three.
        while !bytes.get(end..)?.starts_with(fence) || bytes.get(end + fence.len()) == Some(&quote)
        {
            end += if quote == b'"' && bytes.get(end) == Some(&b'\\') { 2 } else { 1 };
        }
        let word = &self.rest[fence.len()..end];
        self.rest = &self.rest[end + fence.len()..];
        Some(word)
    }

    fn take_until(&mut self, ends: &[u8]) -> &'t str {
        let length = self.rest.bytes().position(|byte| ends.contains(&byte));
        let taken;
        (taken, self.rest) = self.rest.split_at(length.unwrap_or(self.rest.len()));
        taken
    }

    fn eat(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.rest = &self.rest[usize::from(is_next)..];
        is_next
    }

    /// Skips spaces and comments.
    fn peek(&mut self) -> Option<u8> {
        loop {
            self.rest = self.rest.trim_ascii_start();
            match *self.rest.as_bytes().first()? {
                b'#' => _ = self.take_until(b"\n"),
                next => return Some(next),
            }
        }
    }
}

#[test]
fn nothing_inside_a_string_or_a_comment_is_taken_for_a_key() {
    let manifest = r#"
        a = """
        [b] \""" é""""" # c = '
        [[ d . "e.f" ]]
        g = [ '\', "", { h.i = 1979-05-27 07:32:00.5, j = [] }, # ]
        ]
        k = '''l = 'm''''
    "#;
    let found = entries(manifest).unwrap();
    let found: Vec<_> =
        found.iter().map(|(keys, text)| format!("{}={text}", keys.join("/"))).collect();
    let expected = [
        "a=\n        [b] \\\"\"\" é\"\"",
        "d/e.f/g=\\",
        "d/e.f/g=",
        "d/e.f/g/h/i=1979-05-27 07:32:00.5",
        "d/e.f/k=l = 'm'",
    ];
    assert_eq!(found, expected);
    // No part of it may hang or panic.
    manifest
        .char_indices()
        .for_each(|(at, _)| _ = (entries(&manifest[..at]), entries(&manifest[at..])));
}
