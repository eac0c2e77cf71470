//! The marks in a rank's warning by which Weft's launcher merges it with those of other ranks.

/// Stands for the ranks that give the warning.
pub const RANKS_PLACEHOLDER: &str = "{ranks}";

/// Starts the last line of a warning about a pair of hosts. The cause and the two hosts follow.
const PAIR_MARK: &str = "\n{pair} ";

/// A warning that other pairs of hosts may give in other words, for the same cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PairWarning<'a> {
    /// What the user is shown.
    pub text: &'a str,
    /// One word, which is only compared.
    pub cause: &'a str,
    pub hosts: [&'a str; 2],
}

impl<'a> PairWarning<'a> {
    /// `None` for any other kind of warning.
    pub fn parse(warning: &'a str) -> Option<Self> {
        let (text, marks) = warning.rsplit_once(PAIR_MARK)?;
        let mut words = marks.splitn(3, ' ');
        Some(Self { text, cause: words.next()?, hosts: [words.next()?, words.next()?] })
    }
}

/// Starts the last line of a warning about a network outage. `begins` or `ends` follows.
const OUTAGE_MARK: &str = "\n{outage} ";

/// A rank's news that it has begun to wait for the network, or has stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutageWarning<'a> {
    pub text: &'a str,
    pub begins: bool,
}

impl<'a> OutageWarning<'a> {
    /// `None` for any other kind of warning.
    pub fn parse(warning: &'a str) -> Option<Self> {
        let (text, change) = warning.rsplit_once(OUTAGE_MARK)?;
        Some(Self { text, begins: change.starts_with("begins") })
    }
}

/// The text of a warning that is merged with no other, as given by `who`.
pub fn unmerged_warning(warning: &str, who: &str) -> String {
    let pair = PairWarning::parse(warning).map(|pair| pair.text);
    let outage = OutageWarning::parse(warning).map(|outage| outage.text);
    pair.or(outage).unwrap_or(warning).replace(RANKS_PLACEHOLDER, who)
}

#[test]
fn no_mark_reaches_the_user() {
    assert_eq!(unmerged_warning("slow\n  fix  x\n{pair} 1f a b", "rank 1"), "slow\n  fix  x");
    assert_eq!(unmerged_warning("used by {ranks}", "rank 1"), "used by rank 1");
    assert_eq!(unmerged_warning("over\n{outage} ends 1", "rank 1"), "over");
}
