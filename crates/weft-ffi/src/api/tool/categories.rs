//! Categories: one of all the control variables, and one of all the performance variables.

use weft_core::tool::LEVELS;

use super::control::SETTINGS;
use super::conventions::*;
use crate::prelude::*;

struct Category {
    name: &'static str,
    help: &'static str,
    control_variables: usize,
    performance_variables: usize,
}

fn categories() -> [Category; 2] {
    [
        Category {
            name: "weft_settings",
            help: "Weft's settings, which can be changed until MPI starts.",
            control_variables: SETTINGS.len(),
            performance_variables: 0,
        },
        Category {
            name: "weft_engine",
            help: "What the message engine holds now.",
            control_variables: 0,
            performance_variables: LEVELS.len(),
        },
    ]
}

fn list(
    cat_index: Int,
    len: Int,
    indices: OutArray<Int>,
    count: fn(&Category) -> usize,
) -> ToolResult {
    let members = count(item(&categories(), cat_index)?);
    Ok(indices.fill(0..members.min(len.count()?))?)
}

pub fn MPI_T_category_get_num(num_cat: Out<Int>) -> ToolResult {
    report_count(num_cat, categories().len())
}

/// The categories never change.
pub fn MPI_T_category_changed(update_number: Out<Int>) -> ToolResult {
    report_count(update_number, 0)
}

pub fn MPI_T_category_get_index(name: Text, cat_index: Out<Int>) -> ToolResult {
    report_index(cat_index, categories().iter().map(|category| category.name), name)
}

pub fn MPI_T_category_get_info(
    cat_index: Int,
    name: OutText,
    name_len: Option<InOut<Int>>,
    desc: OutText,
    desc_len: Option<InOut<Int>>,
    num_cvars: Option<Out<Int>>,
    num_pvars: Option<Out<Int>>,
    num_categories: Option<Out<Int>>,
) -> ToolResult {
    let all = categories();
    let category = item(&all, cat_index)?;
    give_text(name, name_len, category.name)?;
    give_text(desc, desc_len, category.help)?;
    give(num_cvars, category.control_variables)?;
    give(num_pvars, category.performance_variables)?;
    Ok(give(num_categories, 0)?)
}

pub fn MPI_T_category_get_num_events(cat_index: Int, num_events: Out<Int>) -> ToolResult {
    item(&categories(), cat_index)?;
    report_count(num_events, 0)
}

pub fn MPI_T_category_get_cvars(cat_index: Int, len: Int, indices: OutArray<Int>) -> ToolResult {
    list(cat_index, len, indices, |category| category.control_variables)
}

pub fn MPI_T_category_get_pvars(cat_index: Int, len: Int, indices: OutArray<Int>) -> ToolResult {
    list(cat_index, len, indices, |category| category.performance_variables)
}

pub fn MPI_T_category_get_events(cat_index: Int, len: Int, indices: OutArray<Int>) -> ToolResult {
    list(cat_index, len, indices, |_| 0)
}

pub fn MPI_T_category_get_categories(
    cat_index: Int,
    len: Int,
    indices: OutArray<Int>,
) -> ToolResult {
    list(cat_index, len, indices, |_| 0)
}
