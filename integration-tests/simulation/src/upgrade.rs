//! An operator upgrades the nodes to a release that poses as the next, takes some back, and raises the level.

use std::rc::Rc;

use postern_catalog::Command;
use postern_integration_tests::next_release::LEVEL;

use crate::machine::Machine;
use crate::node::Input;
use crate::world::World;

/// The first node that has not been upgraded, if there is one.
pub fn next_to_upgrade(world: &World) -> Option<&Machine> {
    let mut machines = world.machines.iter().map(|machine| &**machine);
    machines.find(|machine| !machine.is_upgraded.get())
}

pub fn upgrade(machine: &Machine) {
    machine.was_ever_upgraded.set(true);
    install(machine, true);
}

pub fn go_back(machine: &Machine, world: &World) {
    if !world.has_asked_for_level.get() {
        install(machine, false);
    }
}

/// A node that is still starting is killed, so that no process of the other release outlasts the change for long.
fn install(machine: &Machine, is_upgraded: bool) {
    machine.is_upgraded.set(is_upgraded);
    if machine.send(Input::Terminate).is_none() {
        machine.kill();
    }
}

/// Asks too early as well. A node that has only just gone back may still be listed as upgraded, and is rightly
/// stopped if the level then rises; so that case is left out.
pub async fn raise_level(world: &World) {
    let has_old_node = || {
        world
            .machines
            .iter()
            .any(|it| !it.was_ever_upgraded.get() && !it.was_ever_removed.get())
    };
    let is_going_back = |it: &Rc<Machine>| it.was_ever_upgraded.get() && !it.is_upgraded.get();
    if world.machines.iter().any(is_going_back) {
        return;
    }
    world.has_asked_for_level.set(true);
    let has_risen = world.operate(Command::RaiseLevel(LEVEL)).await;
    assert!(
        !(has_risen && has_old_node()),
        "the level rose before every node was upgraded"
    );
}
