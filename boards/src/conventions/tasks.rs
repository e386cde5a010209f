//! How RTOSes and frameworks set up their tasks.

/// A function that gives a thread a stack of its own. The numbers count its arguments from 0.
pub struct TaskCreator {
    /// Its symbol.
    pub function: &'static str,
    /// The function that the thread starts in.
    pub entry: u64,
    /// The thread's name.
    pub name: Option<u64>,
    /// The size of the stack.
    pub size: u64,
    /// Whether that size is in words, and not in bytes.
    pub counts_words: bool,
    /// Whether the numbers instead count the words of a structure that the first argument points to.
    pub takes_structure: bool,
}

const fn freertos(function: &'static str, takes_structure: bool) -> TaskCreator {
    TaskCreator { function, entry: 0, name: Some(1), size: 2, counts_words: true, takes_structure }
}

const fn zephyr(function: &'static str, name: Option<u64>) -> TaskCreator {
    TaskCreator { function, entry: 3, name, size: 2, counts_words: false, takes_structure: false }
}

/// From FreeRTOS's `task.h`, and Zephyr's `kernel.h` and `kernel_internal.h`.
pub const TASK_CREATORS: &[TaskCreator] = &[
    freertos("xTaskCreate", false),
    freertos("xTaskCreateStatic", false),
    freertos("xTaskCreateAffinitySet", false),
    freertos("xTaskCreateStaticAffinitySet", false),
    freertos("xTaskCreateRestricted", true),
    freertos("xTaskCreateRestrictedStatic", true),
    freertos("MPU_xTaskCreate", false),
    freertos("MPU_xTaskCreateStatic", false),
    freertos("MPU_xTaskCreateRestricted", true),
    freertos("MPU_xTaskCreateRestrictedStatic", true),
    zephyr("z_impl_k_thread_create", None),
    zephyr("z_setup_new_thread", Some(9)),
];

/// The kernels' own functions that only those call, directly or through each other.
pub const TASK_CREATION_STEPS: &[&str] = &[
    "prvCreateTask",
    "prvCreateStaticTask",
    "prvCreateRestrictedTask",
    "prvCreateRestrictedStaticTask",
    "prvInitialiseNewTask",
    "prvAddNewTaskToReadyList",
    "pxPortInitialiseStack",
    "arch_new_thread",
];

/// The variable that points to FreeRTOS's running task. Assembly reads it, so LTO keeps it.
pub const CURRENT_TASK: &str = "pxCurrentTCB";

/// The function in which each of Zephyr's threads starts.
pub const THREAD_TRAMPOLINE: &str = "z_thread_entry";

/// The functions that set that variable or name that function, and create nothing.
pub const TASK_SWITCHERS: &[&str] = &["vTaskSwitchContext", "arch_switch_to_main_thread"];

/// What the names hold that RTIC generates. It sets every priority in `main`, and none changes afterwards.
pub const RTIC_MARK: &str = "__rtic_";
