"""Serve a node's services without keeping them in the executor's wait set.

rclpy rebuilds that wait set on every wake-up, at a cost per entity, and a managed node has over a dozen services that
are rarely called. Here a thread blocks on a wait set of its own, built as `rclpy.wait_for_message` builds one.
"""

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from typing import Any

from rclpy.executors import Executor
from rclpy.guard_condition import GuardCondition
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.service import Service


class ServiceDispatcher:
    """A context manager that takes the requests of `services`, which `node` must not list for its executor.

    Their callbacks still run in the thread that spins `executor`, one at a time, so they need no lock. A callback may
    return a `concurrent.futures.Future` of its response, which is sent when it is done.
    """

    def __init__(self, node: Node, services: Sequence[Service], executor: Executor):
        self._node, self._executor, self._services = node, executor, services
        self._stop_guard = GuardCondition(None, node.default_callback_group, context=node.context)
        self._is_stopped = False
        self._completed_callbacks = threading.Semaphore(0)
        self._thread = threading.Thread(target=self._take_requests, name="services", daemon=True)

    def __enter__(self) -> "ServiceDispatcher":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_stopped = True
        self._stop_guard.trigger()
        self._completed_callbacks.release()
        self._thread.join()
        self._stop_guard.destroy()

    def _take_requests(self) -> None:
        context: Any = self._node.context.handle
        with ExitStack() as stack:
            for handle in (context, self._stop_guard.handle, *(service.handle for service in self._services)):
                stack.enter_context(handle)
            # The counts of subscriptions, guard conditions, timers, clients, services and events.
            wait_set = rclpy_implementation.WaitSet(0, 1, 0, 0, len(self._services), 0, context)
            while not self._is_stopped:
                wait_set.clear_entities()
                wait_set.add_guard_condition(self._stop_guard.handle)
                indices = [wait_set.add_service(service.handle) for service in self._services]
                wait_set.wait(-1)
                for service, index in zip(self._services, indices, strict=True):
                    if not self._is_stopped and wait_set.is_ready("service", index):
                        self._dispatch_request(service)

    def _dispatch_request(self, service: Service) -> None:
        """Take one request and wait for its callback, so that further requests stay in the middleware's queue."""
        try:
            request, header = service.handle.service_take_request(service.srv_type.Request)
        except (RuntimeError, ValueError) as error:  # such as a string that is not UTF-8
            self._node.get_logger().error(f"a request to {service.srv_name} cannot be read: {error}")
            return
        if header is not None:
            self._executor.create_task(self._run_callback, service, request, header)
            self._completed_callbacks.acquire()

    def _run_callback(self, service: Service, request: Any, header: Any) -> None:
        response = service.callback(request, service.srv_type.Response())
        if isinstance(response, Future):
            response.add_done_callback(lambda future: service.send_response(future.result(), header))
        else:
            service.send_response(response, header)
        self._completed_callbacks.release()
