//! A kernel whose result shows the order of its launches, and a gate that holds up a queue.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ops::Deref;
use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use cl3::{command_queue as queues, event, kernel, memory, program};
use kernel_runtime::gpu::backends::OpenCl;
use kernel_runtime::gpu::stream::{Pool, Stream};

const SOURCE: &str = "kernel void step_words(global uint *x, uint add) {
    x[get_global_id(0)] = 3 * x[get_global_id(0)] + add;
}";
pub const WORDS: usize = 1024;

/// The pool, held by one test at a time so that none finds another's gate in its way.
pub struct Turn {
    pool: &'static Pool<OpenCl>,
    _held: MutexGuard<'static, ()>,
}

impl Deref for Turn {
    type Target = Pool<OpenCl>;

    fn deref(&self) -> &Pool<OpenCl> {
        self.pool
    }
}

pub fn pool() -> Turn {
    static TURN: Mutex<()> = Mutex::new(());
    let _held = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    Turn { pool: OpenCl::pool().unwrap(), _held }
}

/// Zeroed words, and a kernel that steps them. Neither is ever released.
pub struct Words {
    buffer: *mut c_void,
    kernel: *mut c_void,
}

impl Words {
    pub fn new(pool: &Pool<OpenCl>) -> Self {
        /// By context. A program keeps its context alive, so no other gets the address.
        static PROGRAMS: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());
        let context = pool.backend().raw_context(0).unwrap();
        let program = *PROGRAMS.lock().unwrap().entry(context as usize).or_insert_with(|| {
            let raw_device = |device| pool.backend().raw_device(device).unwrap();
            let devices = Vec::from_iter((0..pool.device_count()).map(raw_device));
            let program = program::create_program_with_source(context, &[SOURCE]).unwrap();
            program::build_program(program, &devices, c"", None, ptr::null_mut()).unwrap();
            program as usize
        });
        let (mut zeros, flags) = ([0u32; WORDS], memory::CL_MEM_COPY_HOST_PTR);
        // SAFETY: `zeros` has the size given.
        let buffer =
            unsafe { memory::create_buffer(context, flags, 4 * WORDS, zeros.as_mut_ptr().cast()) };
        let kernel = kernel::create_kernel(program as _, c"step_words").unwrap();
        Self { buffer: buffer.unwrap(), kernel }
    }

    /// Enqueues `x = 3 * x + add`.
    pub fn step(&self, queue: *mut c_void, add: u32) {
        let (buffer, none) = (ptr::from_ref(&self.buffer).cast(), ptr::null());
        // SAFETY: the arguments match the kernel, which has a work item per word.
        unsafe {
            kernel::set_kernel_arg(self.kernel, 0, size_of::<usize>(), buffer).unwrap();
            kernel::set_kernel_arg(self.kernel, 1, 4, ptr::from_ref(&add).cast()).unwrap();
            queues::enqueue_nd_range_kernel(
                queue,
                self.kernel,
                1,
                none,
                &WORDS,
                none,
                0,
                ptr::null(),
            )
            .unwrap();
        }
    }

    /// Enqueues a copy from `host`, a step, and a copy back.
    ///
    /// # Safety
    ///
    /// `host` must hold `WORDS` words until the queue has finished.
    pub unsafe fn step_in_place(&self, queue: *mut c_void, host: *mut u32, add: u32) {
        let (buffer, host, bytes) = (self.buffer, host.cast(), 4 * WORDS);
        let (later, none) = (queues::CL_NON_BLOCKING, ptr::null());
        // SAFETY: the caller vouches for `host`, and the buffer has the same size.
        unsafe {
            queues::enqueue_write_buffer(queue, buffer, later, 0, bytes, host, 0, none).unwrap();
            self.step(queue, add);
            queues::enqueue_read_buffer(queue, buffer, later, 0, bytes, host, 0, none).unwrap();
        }
    }

    pub fn assert_all(&self, stream: Stream<'_, OpenCl>, expected: u32) {
        let mut words = [0u32; WORDS];
        let (to, blocking) = (words.as_mut_ptr().cast(), queues::CL_BLOCKING);
        // SAFETY: the read blocks, and fits `words`.
        let read = |queue| unsafe {
            queues::enqueue_read_buffer(
                queue,
                self.buffer,
                blocking,
                0,
                4 * WORDS,
                to,
                0,
                ptr::null(),
            )
        };
        stream.submit(read).unwrap().unwrap();
        assert_eq!(words, [expected; WORDS]);
    }
}

/// A user event that a queue waits for.
pub struct Gate(*mut c_void);

impl Gate {
    pub fn close(pool: &Pool<OpenCl>, queue: *mut c_void) -> Self {
        let gate = event::create_user_event(pool.backend().raw_context(0).unwrap()).unwrap();
        // SAFETY: the list is one live event.
        unsafe { queues::enqueue_marker_with_wait_list(queue, 1, &gate) }.unwrap();
        Self(gate)
    }

    /// A negative status fails the commands behind the gate.
    pub fn open(self, status: i32) {
        event::set_user_event_status(self.0, status).unwrap();
    }
}
