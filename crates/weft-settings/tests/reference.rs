//! The reference in `docs/settings.md` is made from the table of settings.

use std::fmt::Write;

use weft_settings::Settings;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/settings.md");
const MARK: &str = "<!-- Generated from here on: UPDATE_DOCS=1 cargo test -p weft-settings -->\n";

#[test]
fn the_page_lists_every_setting_as_it_is_declared() {
    let page = std::fs::read_to_string(PAGE).unwrap();
    let mut wanted = page.split_once(MARK).unwrap().0.to_owned() + MARK;
    for (title, settings) in Settings::default().describe_groups() {
        write!(wanted, "\n### {title}\n\n| Setting | Default | Meaning |\n|---|---|---|\n")
            .unwrap();
        for setting in settings {
            let default = match setting.default.as_str() {
                "" => "unset".to_owned(),
                text => format!("`{text}`"),
            };
            writeln!(wanted, "| `{}` | {default} | {} |", setting.name, setting.help).unwrap();
        }
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, wanted).unwrap();
    } else {
        assert!(page == wanted, "docs/settings.md is out of date; run this with UPDATE_DOCS=1");
    }
}
