//! Users' text, with nothing in it that a terminal would act on.

/// What starts each further line of one of Weft's messages.
const CONTINUATION: &str = "\n  ";

/// For a name, which must stay on its line. To apply it twice changes nothing more.
pub fn printable(text: &str) -> String {
    // `escape_debug` would also escape these, which are harmless.
    const KEPT: [char; 3] = ['\\', '\'', '"'];
    let escape = |piece: &str| {
        let body = piece.strip_suffix(KEPT).unwrap_or(piece);
        format!("{}{}", body.escape_debug(), &piece[body.len()..])
    };
    text.split_inclusive(KEPT).map(escape).collect()
}

/// For a whole message, whose indented lines stay lines.
pub fn printable_message(text: &str) -> String {
    text.split(CONTINUATION).map(printable).collect::<Vec<_>>().join(CONTINUATION)
}

#[test]
fn only_what_a_terminal_acts_on_is_escaped() {
    let plain = "it's \"é\" in C:\\ 日本語 हिन्दी";
    assert_eq!(printable(plain), plain);
    let shown = printable("a\n  b\r\x1b[2J\u{9b}\u{202e}");
    assert_eq!(shown, r"a\n  b\r\u{1b}[2J\u{9b}\u{202e}");
    assert_eq!(printable_message(&shown), shown);
    assert_eq!(printable_message("a\nb\n  fix  c"), "a\\nb\n  fix  c");
}
