//! The map of a few hosts, with a figure in each cell.

use std::fmt::{self, Write};

use super::{Map, escape};
use crate::cluster::matrix::Role;

impl Map<'_> {
    pub(super) fn write_table(&self, page: &mut String) -> fmt::Result {
        let hosts = 0..self.report.hosts.len();
        page.push_str("<div class=\"scroll\"><table>\n<tr><td class=\"corner\">from ↓ to →");
        hosts.clone().try_for_each(|to| self.write_heading(page, to, "col"))?;
        page.push_str("<td class=\"gap\"><th scope=\"col\" class=\"median\"><span>sends</span>");
        for from in hosts.clone() {
            page.push_str("\n<tr>");
            self.write_heading(page, from, "row")?;
            for to in hosts.clone() {
                match self.cell(from, to) {
                    Some(cell) => cell.write(page)?,
                    None => {
                        page.push_str(if from == to { "<td>" } else { "<td class=\"untried\">·" })
                    }
                }
            }
            page.push_str("<td class=\"gap\">");
            self.write_median(page, from, Role::Sender)?;
        }
        page.push_str("\n<tr><td class=\"gap\">\n<tr><th scope=\"row\" class=\"median\">receives");
        hosts.clone().try_for_each(|to| self.write_median(page, to, Role::Receiver))?;
        writeln!(page, "\n</table></div>")
    }

    pub(super) fn write_median(&self, page: &mut String, host: usize, role: Role) -> fmt::Result {
        match self.median(host, role) {
            Some(cell) => cell.write(page),
            None => write!(page, "<td class=\"untried\">·"),
        }
    }

    pub(super) fn write_heading(&self, page: &mut String, host: usize, scope: &str) -> fmt::Result {
        let host = &self.report.hosts[host];
        let class = if host.odd.is_some() { " class=\"odd\"" } else { "" };
        write!(page, "<th scope=\"{scope}\"{class}><span>{}</span>", escape(&host.name))
    }
}

impl super::Cell {
    fn write(&self, page: &mut String) -> fmt::Result {
        write!(
            page,
            "<td class=\"{}\" title=\"{}\">{}",
            self.class,
            escape(&self.title),
            self.figure
        )?;
        if !self.mark.is_empty() {
            write!(page, "<b>{}</b>", self.mark)?;
        }
        Ok(())
    }
}
