use crate::pack::Pack;

pub(crate) fn add_to(_pack: &mut Pack) {}
