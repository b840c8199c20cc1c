//! The server's HTML. Maud escapes whatever is spliced in, and every link is relative.

pub(super) mod instructor;
pub(super) mod student;

use maud::{Markup, html};

use crate::{Time, report::Status};

fn time(time: Time) -> Markup {
    html! { time datetime=(time) { (time.spelled_out()) } }
}

fn colour(status: Status) -> &'static str {
    match status {
        Status::OnTime => "good",
        Status::FileMissing => "warn",
        Status::Late => "bad",
        Status::Missing => "soft",
    }
}

fn badge(status: Status) -> Markup {
    html! { span class={ "badge " (colour(status)) } { (status.label()) } }
}
