//! How old each line of a mail thread is.
//!
//! A reply is newer than what it quotes, whether it stands above or below. Some mail programs put
//! the earlier mail below a heading, with no marks on its lines.

/// These stand for HTML's `<blockquote>` and its end. They are from the private use area.
pub const QUOTE_START: char = '\u{e000}';
pub const QUOTE_END: char = '\u{e001}';

/// Bounds the work on a line of nothing but quotation marks.
const MAX_DEPTH: usize = 64;

/// How many replies there have been to a line.
pub type Age = usize;

#[derive(Default)]
pub struct Thread {
    block_quotes: usize,
    /// For each depth of quoting, the headings of earlier mails that have been passed.
    headings: Vec<usize>,
    /// The depth of a line such as "On Monday, Kim wrote:", if it was the last.
    attribution: Option<usize>,
}

impl Thread {
    /// Takes the lines in order.
    pub fn age_of(&mut self, line: &str) -> Age {
        self.block_quotes += line.matches(QUOTE_START).count();
        let words = line.trim_start_matches(|c: char| !c.is_ascii_graphic() || c == '>');
        let marks = line[..line.len() - words.len()].matches('>').count();
        let depth = (marks + self.block_quotes).min(MAX_DEPTH);
        self.block_quotes = self.block_quotes.saturating_sub(line.matches(QUOTE_END).count());
        // Blank lines lose their marks on the way, and so say nothing.
        if !words.is_empty() {
            self.headings.resize(depth + 1, 0);
            let is_unmarked = self.attribution.take() == Some(depth);
            let words = words.trim_matches(['-', '*', ' ', '\r']);
            let is_heading =
                words.starts_with("Sent:") || words.eq_ignore_ascii_case("Original Message");
            self.headings[depth] += usize::from(is_unmarked || is_heading);
            self.attribution =
                (words.starts_with("On ") && words.ends_with("wrote:")).then_some(depth);
        }
        depth + self.headings.iter().sum::<usize>()
    }
}
