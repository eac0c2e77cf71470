//! The wide benchmark's tables, for one setting.

use super::entrant::{Entrant, Language};
use super::rows::Row;
use crate::bench::BASELINE;
use crate::bench::figures::{self, Summary, cell, ratio};
use crate::bench::rows::Setting;

const WORST_SHOWN: usize = 25;

pub struct Results<'a> {
    pub rows: &'a [Row],
    /// The first of each language is Weft.
    pub entrants: &'a [Entrant],
    pub setting: Setting,
    pub summary: Summary,
}

/// Weft beside the fastest of some others, on one row.
struct Duel<'a> {
    row: &'a Row,
    rival: &'a Entrant,
    ours: f64,
    theirs: f64,
}

impl Duel<'_> {
    fn lead(&self) -> f64 {
        self.theirs / self.ours
    }
}

fn line<const N: usize>(cells: [&str; N]) -> Vec<String> {
    cells.map(String::from).to_vec()
}

fn mean(leads: impl Iterator<Item = f64>) -> String {
    ratio(figures::geometric_mean(&leads.collect::<Vec<_>>()), Some(1.0))
}

/// Weft's lead if the language cost it as much as it costs the rival.
fn lead_due(ours_in_c: f64, theirs_in_c: f64, theirs: f64) -> f64 {
    theirs / (ours_in_c + (theirs - theirs_in_c).max(0.0))
}

impl Results<'_> {
    fn languages(&self) -> impl Iterator<Item = &[Entrant]> {
        self.entrants.chunk_by(|a, b| a.language == b.language)
    }

    fn time(&self, entrant: &Entrant, name: &str) -> Option<f64> {
        self.summary.of(entrant.samples_of(self.setting, name)?)
    }

    fn floor(&self, row: &Row) -> String {
        let time = row.floor(self.setting).map(|name| self.time(&self.entrants[0], &name));
        time.map_or_else(|| "-".to_owned(), cell)
    }

    /// Those that this language's program has.
    fn rows_of(&self, weft: &Entrant) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|row| weft.samples_of(self.setting, &row.name()).is_some())
    }

    pub fn failures(&self) -> usize {
        let of =
            |weft| self.rows_of(weft).filter(|it| self.time(weft, &it.name()).is_none()).count();
        self.languages().map(|entrants| of(&entrants[0])).sum()
    }

    fn duel<'a>(&self, row: &'a Row, weft: &Entrant, rivals: &[&'a Entrant]) -> Option<Duel<'a>> {
        let name = row.name();
        let times = rivals.iter().filter_map(|&rival| Some((rival, self.time(rival, &name)?)));
        let (rival, theirs) = times.min_by(|a, b| a.1.total_cmp(&b.1))?;
        Some(Duel { row, rival, ours: self.time(weft, &name)?, theirs })
    }

    pub fn print(&self) {
        let in_c = self.languages().next().unwrap_or_default();
        for entrants in self.languages() {
            let (weft, Setting { ranks, tcp }) = (&entrants[0], self.setting);
            let transport = if tcp { "over TCP" } else { "in shared memory" };
            println!("\n## {:?}, {ranks} ranks {transport}\n", weft.language);
            // No other MPI has the crate, so it is set beside their C.
            let others = if weft.language == Language::Rust { &in_c[1..] } else { &entrants[1..] };
            let (baseline, peers) = others.iter().partition(|other| other.mpi.name == BASELINE);
            let mut groups: Vec<(_, Vec<_>)> = vec![("baseline", baseline), ("best peer", peers)];
            groups.retain(|(_, rivals)| !rivals.is_empty());
            self.print_rows(weft, others, &groups);
            for (title, rivals) in &groups {
                let rows = self.rows_of(weft);
                let mut duels: Vec<_> = rows.filter_map(|it| self.duel(it, weft, rivals)).collect();
                println!("\nThe lead over the {title}, by family:\n");
                self.print_families(&duels, (weft.language != Language::C).then_some(in_c));
                duels.sort_by(|a, b| a.lead().total_cmp(&b.lead()));
                println!("\nThe worst rows:\n");
                self.print_worst(&duels[..duels.len().min(WORST_SHOWN)]);
                let leads = duels.iter().map(Duel::lead);
                let behind = leads.clone().filter(|&lead| lead < 1.0).count();
                let (count, mean) = (duels.len(), mean(leads));
                println!("\nLead over the {title}, geometric mean of {count} rows: {mean}");
                println!("Rows behind: {behind}");
            }
        }
    }

    fn print_rows(&self, weft: &Entrant, others: &[Entrant], groups: &[(&str, Vec<&Entrant>)]) {
        let mut heading = line(["Row", "Bare", weft.mpi.name]);
        heading.extend(others.iter().map(|other| other.mpi.name.to_owned()));
        heading.extend(groups.iter().map(|(title, _)| format!("Lead over {title}")));
        let mut table = vec![heading];
        for row in self.rows_of(weft) {
            let mut cells = vec![row.name(), self.floor(row)];
            cells.extend(
                [weft].into_iter().chain(others).map(|it| cell(self.time(it, &row.name()))),
            );
            let duels = groups.iter().map(|(_, rivals)| self.duel(row, weft, rivals));
            cells.extend(duels.map(|duel| ratio(duel.as_ref().map(Duel::lead), Some(1.0))));
            table.push(cells);
        }
        figures::print_table(&table);
    }

    /// For another language, `in_c` adds C's lead on the same rows and rivals, and the lead due.
    fn print_families(&self, duels: &[Duel], in_c: Option<&[Entrant]>) {
        let mut table = vec![line(["Family", "Rows", "Mean", "Behind", "Worst", "At"])];
        table[0].extend(in_c.into_iter().flat_map(|_| line(["In C", "Due"])));
        let mut families: Vec<(&str, Vec<&Duel>)> = Vec::new();
        for duel in duels {
            match families.iter_mut().find(|(family, _)| *family == duel.row.family) {
                Some((_, members)) => members.push(duel),
                None => families.push((&duel.row.family, vec![duel])),
            }
        }
        families.push(("All", duels.iter().collect()));
        for (family, duels) in families {
            let Some(worst) = duels.iter().min_by(|a, b| a.lead().total_cmp(&b.lead())) else {
                continue;
            };
            let mut cells = vec![
                family.to_owned(),
                duels.len().to_string(),
                mean(duels.iter().map(|duel| duel.lead())),
                duels.iter().filter(|duel| duel.lead() < 1.0).count().to_string(),
                format!("{:.2}", worst.lead()),
                worst.row.name(),
            ];
            if let Some(in_c) = in_c {
                let pairs = duels.iter().filter_map(|duel| {
                    let rival = in_c.iter().find(|it| it.mpi.name == duel.rival.mpi.name)?;
                    Some((self.duel(duel.row, &in_c[0], &[rival])?, duel.theirs))
                });
                cells.push(mean(pairs.clone().map(|(c, _)| c.lead())));
                cells.push(mean(pairs.map(|(c, theirs)| lead_due(c.ours, c.theirs, theirs))));
            }
            table.push(cells);
        }
        figures::print_table(&table);
    }

    fn print_worst(&self, duels: &[Duel]) {
        let mut table = vec![line(["Row", "Lead", "Weft", "Other", "Which", "Bare"])];
        table.extend(duels.iter().map(|duel| {
            let (ours, theirs) = (Some(duel.ours), Some(duel.theirs));
            let (which, bare) = (duel.rival.mpi.name.to_owned(), self.floor(duel.row));
            vec![duel.row.name(), ratio(theirs, ours), cell(ours), cell(theirs), which, bare]
        }));
        figures::print_table(&table);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_language_that_costs_the_rival_time_is_due_a_smaller_lead() {
        assert_eq!(lead_due(1.0, 3.0, 3.0), 3.0);
        assert_eq!(lead_due(1.0, 3.0, 4.0), 2.0);
        // Noise gives a language no negative cost.
        assert_eq!(lead_due(1.0, 3.0, 2.0), 2.0);
    }
}
