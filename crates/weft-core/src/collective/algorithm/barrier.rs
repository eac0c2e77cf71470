use super::powers_of_two;
use crate::collective::link::Link;
use crate::datatype::Buffer;

/// Dissemination: each step doubles the number of ranks that a rank has heard from.
pub async fn barrier(link: &Link<'_>) {
    let nothing = Buffer::empty();
    for distance in powers_of_two(link.size()) {
        link.send_receive(nothing, link.after(distance), nothing, link.before(distance)).await;
    }
}
