"""Whether routes were the right size. Here a decision means one turn under one decision of the ledger."""

from shunt.reports.allocation.bindings import allocation_rows, label
from shunt.reports.allocation.feedback_file import file_report
from shunt.reports.allocation.own_ledger import allocation_report
from shunt.reports.allocation.report import Report

__all__ = ["Report", "allocation_report", "allocation_rows", "file_report", "label"]
